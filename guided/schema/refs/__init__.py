"""URIs, and the schemas that references lead to."""
