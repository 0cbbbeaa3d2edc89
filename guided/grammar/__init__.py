"""Context-free grammars: Lark and GBNF text becomes rules, and rules give parser states."""
