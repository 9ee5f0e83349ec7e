"""What every answer is made of: an estimate, a result that shows itself, and one for each group."""
