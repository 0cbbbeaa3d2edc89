"""Generation with drafts, beside free generation and other engines."""
