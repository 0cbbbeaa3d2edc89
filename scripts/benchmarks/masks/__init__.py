"""`scripts/bench masks`: coverage and speed on JSON Schema."""
