"""Token budgets: masks that leave room for a known way to finish."""
