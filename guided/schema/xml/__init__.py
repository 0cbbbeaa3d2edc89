"""The same for a tool's arguments, written as `<parameter=key>value</parameter>`."""
