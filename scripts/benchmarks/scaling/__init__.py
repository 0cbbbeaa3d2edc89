"""`scripts/bench scaling`: how costs grow, with one module for each table."""
