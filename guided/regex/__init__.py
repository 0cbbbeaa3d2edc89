"""Regular languages: patterns, terms and their lexemes."""
