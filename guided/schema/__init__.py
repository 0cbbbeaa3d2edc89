"""JSON Schema: documents are read into a normal form, and that gives positions."""
