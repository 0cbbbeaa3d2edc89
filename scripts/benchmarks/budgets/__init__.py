"""`scripts/bench budgets`: whether token budgets hold, and what they cost."""
