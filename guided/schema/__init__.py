"""JSON Schema, from a document to parser states.

`load` gets the document, and `read` makes a graph of sets of it, with `refs` for its references.
`algebra` works those sets out, one level of the value at a time. `json` and `xml` give the parser
states that write a value of them, and `numerals` the lexer states of its numbers.
"""
