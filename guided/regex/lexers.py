"""Terms as lexer states: a language over characters, read byte by byte."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import cast

from guided.fsm.language import DONE, UNBOUNDED, LexerState, ParserState, Transitions
from guided.fsm.language.captures import Capturable, FreshTexts
from guided.fsm.language.counted import Countable, counted
from guided.fsm.language.hints import HasApproximations, HasParts, HeadAndTail
from guided.fsm.language.measures import MAX_CHARACTER_BYTES, HasLength
from guided.fsm.language.plain_text import PLAIN_TEXTS
from guided.fsm.language.states import Before
from guided.fsm.language.words import Words
from guided.regex import approximations, charset, liveness, terms
from guided.regex.bounds import completion_bound, fresh_texts_of
from guided.regex.derivatives import Closed, branches, character_sets, close, derive
from guided.regex.encodings import PLAIN_JSON_STRING, UTF8, Encoding, Spelling
from guided.regex.kinds import ANY_TEXT, EMPTY, Both, Chars, Repeat, Term, WordList
from guided.regex.quotations import Quotation, quotation_lexer
from guided.regex.tables import needs_table, table_lexer
from guided.util.ageing import AUTOMATA, Interned

# A class this large is worth a scan of its own, which other patterns then share.
_BROAD_CLASS = 8
# Past this many options, one walk for them all beats a walk for each.
_MAX_PARTS = 12
_MAX_SEPARATOR = 2
_LAST_CHARACTER = charset.CODE_POINTS - 1
_NEVER_ESCAPED = re.compile(r"[ !#-.0-\[\]-~]*")

# A key of numbers is not traced. Its value keeps the objects alive, and so their ids unique.
_interned: Interned[tuple[int | None, ...], LexerState] = Interned()


class Text(Countable, Capturable, HasParts, HasApproximations):
    """Between two characters, with `term` still to come."""

    __slots__ = ("_parts", "encoding", "term")

    def __init__(self, term: Term, encoding: Encoding) -> None:
        unclosed = encoding.closer is None
        super().__init__(unclosed and term.nullable, unclosed and term is EMPTY, True)
        self.term = term
        self.encoding = encoding
        self._parts: Sequence[HeadAndTail] | None = None

    def age(self) -> bool:
        self._parts = None
        return super().age()

    def clear(self) -> None:
        self._parts = None
        super().clear()

    def find_transitions(self) -> Transitions:
        live = [branch for branch in branches(self.term) if liveness.is_live(branch[1])]
        spelling = self.encoding.spell(tuple(members for members, _ in live))
        transitions = _spell_out(spelling, dict(enumerate(term for _, term in live)), self.encoding)
        closer = self.encoding.closer
        if closer is None or not self.term.nullable:
            return transitions
        table = bytearray(transitions.table)
        table[closer] = len(transitions.targets)
        return Transitions(bytes(table), (*transitions.targets, DONE))

    def parts(self) -> Sequence[HeadAndTail]:
        if (known := self._parts) is not None:
            return known
        if parts := tuple(self._find_parts()):
            AUTOMATA.track(self, 100 * len(parts))
        self._parts = parts
        return parts

    def _find_parts(self) -> Sequence[HeadAndTail]:
        for members, plain in PLAIN_TEXTS.items() if self.encoding == UTF8 else ():
            if (others := _after_plain_text(self.term, charset.CharSet(members))) is not None:
                return [(plain, _text(others, UTF8))]
        if self.encoding == UTF8 and not self.term.exact:
            return _up_to_quotation(self.term)
        options = terms.options(self.term)
        if not self.term.exact or sum(not _is_counted_run(each) for each in options) > _MAX_PARTS:
            return ()
        found: list[HeadAndTail] = []
        rest = []
        unclosed = Encoding(self.encoding.spell)
        for option in chain.from_iterable(map(_unrolled_to_words, options)):
            head, tail = terms.first_factor(option)
            if self.encoding == UTF8 and (text := literal_text(option)):
                found.append((text, b""))
            elif (words := _as_bytes(head, tail, self.encoding)) is not None:
                found.append((words, _text(tail, self.encoding)))
            elif not _is_run(head) or _is_one_word(head, tail):
                rest.append(option)
            elif tail is EMPTY:
                found.append((text_lexer(head, self.encoding), b""))
            else:
                found.append((text_lexer(head, unclosed), _text(tail, self.encoding)))
        if found and rest:
            found.append((_text(terms.either(*rest), self.encoding), b""))
        undivided = len(found) == 1 and isinstance(found[0][0], Text) and found[0][1] == b""
        return () if undivided else found

    def approximations(self) -> tuple[LexerState, LexerState] | None:
        narrower = approximations.narrowed(self.term)
        if narrower is self.term or not liveness.is_live(narrower):
            return None
        return _text(narrower, self.encoding), _text(
            approximations.widened(self.term), self.encoding
        )

    def shortest(self) -> int:
        return liveness.shortest_length(self.term)

    def fits(self, least: int, most: int) -> bool:
        return liveness.fits(self.term, least, most)

    def min_bytes(self) -> float | None:
        is_closed = self.encoding.closer is not None
        return self.term.shortest + is_closed if self.max_min_bytes() < math.inf else None

    def max_min_bytes(self) -> float:
        if not self.term.exact:
            return math.inf
        characters, is_ascii, is_bare = completion_bound(self.term)
        # A token may also stop within a character.
        if self.encoding.spell is UTF8.spell:
            return characters + 3 if is_ascii else math.inf
        return characters + MAX_CHARACTER_BYTES if is_bare else math.inf

    def fresh_texts(self) -> FreshTexts:
        return fresh_texts_of(self.term)

    def takes_any_text(self) -> bool:
        return self.term is ANY_TEXT


class PartialCharacter(Countable):
    """Within a character, whose class will decide which term comes next."""

    __slots__ = ("_encoding", "_rests", "_spelling")

    def __init__(self, spelling: Spelling, encoding: Encoding, rests: list[Term]) -> None:
        """`rests` has the term that follows each class of the spelling."""
        super().__init__(accepting=False)
        self._spelling = spelling
        self._encoding = encoding
        self._rests = rests

    def find_transitions(self) -> Transitions:
        following = dict(zip(self._spelling.classes, self._rests, strict=True))
        return _spell_out(self._spelling, following, self._encoding)

    def shortest(self) -> int:
        return 1 + min(map(liveness.shortest_length, self._rests))

    def fits(self, least: int, most: int) -> bool:
        most = most if most == UNBOUNDED else most - 1
        return any(liveness.fits(term, least - 1, most) for term in self._rests)


def _spell_out(
    spelling: Spelling, following: Mapping[int, Term], encoding: Encoding
) -> Transitions:
    targets: list[LexerState | None] = [None]
    for target in spelling.targets:
        if isinstance(target, int):
            targets.append(_text(following[target], encoding))
            continue
        rests = [following[number] for number in target.classes]
        key = (None, id(target), id(encoding.spell), encoding.closer, *map(id, rests))
        targets.append(
            _interned.get(key)
            or AUTOMATA.store(_interned, key, PartialCharacter(target, encoding, rests), 400)
        )
    return Transitions(spelling.table, tuple(targets))


def _text(term: Term, encoding: Encoding) -> LexerState:
    key = (term.number, id(encoding.spell), encoding.closer)
    return _interned.get(key) or AUTOMATA.store(_interned, key, Text(term, encoding), 300)


def _after_plain_text(term: Term, plain: charset.CharSet) -> Term | None:
    """If `plain` text leaves `term` as it is: its texts that start otherwise, the empty one too."""
    if term.longest < UNBOUNDED or not term.exact or derive(term, _LAST_CHARACTER) is not term:
        return None
    options = [EMPTY] if term.nullable else []
    for members, rest in branches(term):
        if charset.intersection(members, plain) != (plain if rest is term else ()):
            return None
        others = charset.intersection(members, charset.complement(plain))
        options.append(terms.sequence(terms.chars(others), rest))
    return terms.either(*options)


def _up_to_quotation(term: Term) -> Sequence[HeadAndTail]:
    """A quotation has a scan of its own, so split it from what stands around it."""
    head, tail = terms.first_factor(term)
    rest = b"" if tail is EMPTY else _text(tail, UTF8)
    if isinstance(head, Quotation):
        return [(head.lexer, rest)]
    if isinstance(head, Chars) and any(isinstance(each, Quotation) for each in terms.factors(tail)):
        return [(literal_text(head) or _text(head, UTF8), rest)]
    return ()


def _is_run(term: Term) -> bool:
    if isinstance(term, Repeat):
        return isinstance(term.body, Chars) and (term.most > 1 or _is_run(term.body))
    return isinstance(term, Chars) and charset.size(term.members) >= _BROAD_CLASS


def literal_text(term: Term) -> bytes | None:
    """The one text of a term that is a plain run of characters."""
    if term.shortest != term.longest:
        return None
    code_points = []
    for factor in terms.factors(term):
        if not isinstance(factor, Chars) or charset.size(factor.members) != 1:
            return None
        code_points.append(factor.members[0])
    return "".join(map(chr, code_points)).encode()


def _is_one_word(head: Term, tail: Term) -> bool:
    """Such as `[a-z][a-z0-9]*`. A letter may be in either part, so `tail` would start all over."""
    starts = character_sets(tail, first_only=True)
    if not any(charset.contains(members, ord("e")) for members in starts):
        return False
    # Blind to which letter it reads, the whole is swept in a far smaller trie.
    sets = character_sets(head, first_only=False) | character_sets(tail, first_only=False)
    return all(
        charset.intersection(members, case) in (case, ())
        for members in sets
        for case in charset.CASES
    )


def _is_counted_run(term: Term) -> bool:
    """Such as `.{3,9}`. However many there are, they share one sweep."""
    return isinstance(term, Repeat) and isinstance(term.body, Chars)


def _has_words_soon(term: Term) -> bool:
    """Whether a word list comes first, or after a separator of a character or two."""
    for _ in range(_MAX_SEPARATOR + 1):
        head, term = terms.first_factor(term)
        if not isinstance(head, Chars):
            return isinstance(head, WordList)
    return False


def _unrolled_to_words(term: Term) -> tuple[Term, ...]:
    """`( W)*x` as `x` or ` W( W)*x`, so that the word list `W` can be scanned by itself."""
    head, tail = terms.first_factor(term)
    if not (isinstance(head, Repeat) and head.body.shortest and _has_words_soon(head.body)):
        return (term,)
    most = head.most - (head.most < UNBOUNDED)
    again = terms.sequence(head.body, terms.repeat(head.body, max(head.least - 1, 0), most), tail)
    return (again,) if head.least else (again, *terms.options(tail))


def _as_bytes(head: Term, tail: Term, encoding: Encoding) -> LexerState | bytes | None:
    """A word list, or a character before one, if each text has just one spelling."""
    if isinstance(head, WordList):
        words = head.words
    elif isinstance(head, Chars) and charset.size(head.members) == 1 and _has_words_soon(tail):
        words = (chr(head.members[0]),)
    else:
        return None
    if encoding.spell not in (UTF8.spell, PLAIN_JSON_STRING.spell):
        return None
    texts = [word for word in words if isinstance(word, str)]
    is_plain = encoding.spell is UTF8.spell or _NEVER_ESCAPED.fullmatch("".join(texts))
    if len(texts) < len(words) or not is_plain:
        return None
    if not isinstance(head, WordList):
        return texts[0].encode()
    if head.lexer is None:
        AUTOMATA.spent += 200 + 50 * len(texts)
        head.lexer = Words.of(map(str.encode, texts))
    return head.lexer


def _is_one_character(term: Term) -> bool:
    """A class, or one that a long list of words guards, as in `((?!cat|goat).){1,80}`."""
    return isinstance(term, Chars) or (term.has_words and term.shortest == term.longest == 1)


def _counts(repeat: Repeat) -> bool:
    """`?`, `*` and `+` have too few states to be worth a counter."""
    return repeat.least > 1 or 1 < repeat.most < UNBOUNDED


def text_lexer(
    term: Term, encoding: Encoding = UTF8, least: int = 0, most: int = UNBOUNDED
) -> HasLength:
    """The matches of a closed term that have `least` to `most` characters. One must exist."""
    if (spans := quotation_lexer(term, encoding, least, most)) is not None:
        return spans
    operands = list(term.operands) if isinstance(term, Both) else [term]
    for number, operand in enumerate(operands):
        run = operand.inner if isinstance(operand, Closed) else operand
        if isinstance(run, Repeat) and _counts(run) and _is_one_character(run.body):
            least, most = max(least, run.least), min(most, run.most)
            loop = terms.repeat(run.body)
            operands[number] = close(loop, operand.history) if isinstance(operand, Closed) else loop
            term = terms.both(*operands)
    least, most = least if least > term.shortest else 0, most if most < term.longest else UNBOUNDED
    table = table_lexer(term, encoding, least) if needs_table(term) else None
    return cast(HasLength, counted(table or _text(term, encoding), least, most))


def early_lexer(term: Term) -> LexerState | None:
    """For a constraint to hold from the start: the term's lexer state, if that is slow to make."""
    return text_lexer(term) if needs_table(term) else None


def before_text(term: Term, then: ParserState, early: LexerState | None = None) -> ParserState:
    """The start of a text that is one match of a closed, live term."""
    return Before((early or text_lexer(term),), term.nullable, then)
