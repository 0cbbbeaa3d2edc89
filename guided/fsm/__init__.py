"""The engine: lexemes, the token trie, scans, states. It knows no syntax and no framework."""
