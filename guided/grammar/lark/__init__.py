"""Lark's syntax, with the language of its Earley parser under `lexer="dynamic_complete"`.

`source` parses a file, and `definitions` follows its imports. `patterns` spells each terminal as
a regex, `matching` finds the texts that Lark takes for it, and `gaps` does so for `%ignore`.
`reader` makes rules of all that.
"""
