"""Sets of numbers, and the digits that spell them."""
