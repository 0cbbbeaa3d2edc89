"""Regular languages, matched by Brzozowski derivatives.

A pattern is parsed to a tree (`parser`, `ecma`, `rust`) and lowered to a *term*, an interned
regular expression (`lowering`, `terms`). After "a", the term `ab+` leaves the term `b+`
(`derivatives`). Each term is a DFA state, of which `lexers` makes a lexer state that reads bytes.

A term is *live* if it matches some text, and *closed* if its lookarounds see only its own text.
"""
