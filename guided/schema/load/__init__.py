"""From text, a wrapper or a Python type to a schema document."""
