"""`scripts/bench budget-outputs`: a real model's valid outputs under a token limit."""
