"""Sets of JSON values, and operations on them. Nothing here knows how a value is written."""
