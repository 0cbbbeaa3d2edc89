"""`scripts/bench answers`: a real model's right answers to function-calling requests."""
