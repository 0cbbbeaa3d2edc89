"""From a schema document to a set of values."""
