"""From a trie node and a lexer state to the tokens that it allows, and where others leave it."""
