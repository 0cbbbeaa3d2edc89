"""The engine: lexer states, the token trie, scans, states. It knows no syntax and no framework."""
