"""A log's judges: how far they agree, then what each curve owes to its own."""
