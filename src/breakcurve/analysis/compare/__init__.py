"""Is one run better than another, and at which budgets?"""
