"""The contract: all that a front end may import from the engine. Nothing here knows of tokens.

A front end describes a language over bytes with two kinds of state, both built on demand:

- A `LexerState` reads one lexeme, such as a JSON string, a byte at a time. `bytes` stand for a
  literal. The engine finds the tokens that a lexer state allows once, for all constraints.
- A `ParserState` stands between lexemes. Each of its edges is a lexer state, with the parser state
  that follows the lexeme.

The methods of both come in three groups, which their classes label:

- *Required*: `LexerState.find_transitions`, and `ParserState.find_edges` with `can_end`.
- *For budgets*: how far the end is. The defaults work it out from the required ones.
- *Hints*: they make masks sooner, and never change one.

docs/architecture.md builds a whole front end from the required methods.
"""

from guided.fsm.language.counted import counted
from guided.fsm.language.lengths import DOUBT, distance_of, is_sure, length_of, shortest_text
from guided.fsm.language.lexer import (
    DONE,
    MANY_TEXTS,
    MAX_CHARACTER_BYTES,
    NO_FRESH_TEXTS,
    UNBOUNDED,
    FreshTexts,
    LexerState,
    PlacesTokens,
    TokenPlace,
    Transitions,
    WholeToken,
    hole,
    prefixed,
)
from guided.fsm.language.lookups import (
    Destinations,
    Dictionary,
    Lookup,
    bits_of,
    numbers_in,
    without_lookups,
)
from guided.fsm.language.parser import (
    BEFORE_HOLE,
    END,
    Before,
    Capture,
    DistanceEdges,
    Edge,
    Edges,
    FilledTemplate,
    Fixed,
    OneOfMany,
    ParserState,
    Template,
    Union,
    any_parser_state,
)
from guided.fsm.language.parts import Part
from guided.fsm.language.plain_text import PLAIN_CHARACTERS, PLAIN_TEXT
from guided.fsm.language.rules import Call, Moves, RuleEdges, Rules, RuleState
from guided.fsm.language.spans import Document, Spans
from guided.fsm.language.threads import feed
from guided.fsm.language.words import Words, word_lexers

# fmt: off
__all__ = [  # noqa: RUF022
    # Enough for any language.
    "LexerState", "Transitions", "DONE", "ParserState", "Edge", "Edges", "END", "UNBOUNDED",
    # Ready-made states.
    "Before", "Fixed", "Part", "Union", "any_parser_state", "Spans", "Document",
    "counted", "prefixed", "Words", "word_lexers", "WholeToken", "PlacesTokens", "TokenPlace",
    # Edges that lead somewhere else for each text.
    "Capture", "Destinations", "Dictionary", "Lookup", "bits_of", "numbers_in",
    "feed", "without_lookups",
    # For budgets.
    "DistanceEdges", "DOUBT", "distance_of", "is_sure", "length_of", "shortest_text",
    "FreshTexts", "NO_FRESH_TEXTS", "MANY_TEXTS", "MAX_CHARACTER_BYTES", "OneOfMany",
    # Hints.
    "Template", "FilledTemplate", "hole", "BEFORE_HOLE",
    "Rules", "RuleState", "RuleEdges", "Moves", "Call", "PLAIN_TEXT", "PLAIN_CHARACTERS",
]
