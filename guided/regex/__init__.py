"""Regular languages: patterns, terms and their lexer states."""
