"""Lark's syntax as llguidance and XGrammar read it, which is what a server's clients write.

`words` splits the text and `syntax` parses it. `reader` makes rules of that, with the terminals of
`common` and the ignored text of `skips`.
"""
