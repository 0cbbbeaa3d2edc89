"""The contract: how a front end describes a language over bytes. Nothing here knows of tokens.

There are two kinds of state, and both are built on demand:

- A `LexerState` reads one lexeme, such as a JSON string, a byte at a time. It gives its
  `Transitions`, which may lead to `DONE`. `bytes` stand for a literal.
- A `ParserState` stands between lexemes. It gives its `Edges`, and says whether the text can end.
  An `Edge` is a lexer state with the parser state that follows the lexeme, which may be `END`.

That is enough for any language, and docs/architecture.md builds a front end from it. `UNBOUNDED`
is a count with no limit. The files beside this one have ready-made states, and optional protocols
that make masks sooner.
"""

from guided.fsm.language.lexer import DONE, UNBOUNDED, LexerState, Transitions
from guided.fsm.language.parser import END, Edge, Edges, ParserState

__all__ = ["DONE", "END", "UNBOUNDED", "Edge", "Edges", "LexerState", "ParserState", "Transitions"]
