"""Makes up readable texts that a constraint accepts."""
