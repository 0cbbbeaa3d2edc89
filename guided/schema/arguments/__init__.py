"""A tool's arguments in the styles other than JSON, such as `<parameter=key>value</parameter>`."""
