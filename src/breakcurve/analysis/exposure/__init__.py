"""The curve in the defender's units: what a break costs, and what one account can do."""
