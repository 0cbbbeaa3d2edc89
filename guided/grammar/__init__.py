"""Context-free grammars, from Lark or GBNF text to parser states.

`gbnf` and `lark` read the text into `rules`. `linking` joins those into a graph of `nodes`, where
`folding` makes terminals of the regular parts. `earley` parses over `cores` of `dotted_rules`.
"""
