"""Joins a constraint to a vocabulary. Equal constraints share an index."""

from __future__ import annotations

from collections import OrderedDict
from contextlib import suppress
from weakref import ref

from guided import limits
from guided.constraint import Constraint
from guided.errors import ConstraintError, VocabularyError
from guided.fsm.dfa import Dfa
from guided.fsm.index import Index
from guided.fsm.language.tokens import PlacesTokens
from guided.fsm.scan.scanner import Scanner
from guided.util.ageing import AgeingAccount, count_constraint
from guided.util.memo import INSTALMENT, KEPT_INDEXES_SHARE
from guided.util.work import COMPILE, metered
from guided.vocabulary import Vocabulary

_REMEMBERED_DIGESTS = 4096
_GONE: ref[Index] = ref(Index.__new__(Index))  # for all that have gone, as one object to trace


def compile(constraint: Constraint, vocabulary: Vocabulary) -> Index:
    """The index of `constraint` on `vocabulary`. It is ready at once, and grows as it is used."""
    if not isinstance(constraint, Constraint):
        raise ConstraintError(
            "constraint must be a guided.Constraint, such as a Regex or a JsonSchema, "
            f"not {type(constraint).__name__}"
        )
    if not isinstance(vocabulary, Vocabulary):
        raise VocabularyError(
            f"vocabulary must be a guided.Vocabulary, not {type(vocabulary).__name__}; "
            "Vocabulary.from_tokenizer makes one"
        )
    return _shared_index(constraint, vocabulary)


@metered(COMPILE)
def _shared_index(constraint: Constraint, vocabulary: Vocabulary) -> Index:
    digest = constraint.digest
    if digest is None:
        return _new_index(constraint, vocabulary)
    shared = vocabulary.memos.get(_SharedIndexes) or vocabulary.memos.setdefault(
        _SharedIndexes, _SharedIndexes(vocabulary.table.scanner.account)
    )
    assert isinstance(shared, _SharedIndexes)
    return shared.index(digest, constraint, vocabulary)


def _new_index(constraint: Constraint, vocabulary: Vocabulary) -> Index:
    count_constraint()
    table = vocabulary.table
    unsure_ends = _check_tokens(constraint, table.scanner)
    is_spelt = table.spells_everything or constraint.always_finishes_with(table.single_bytes)
    may_get_stuck = bool(unsure_ends) or not is_spelt
    try:
        dfa = Dfa(constraint.start, table, may_get_stuck, constraint.may_take_whole_tokens)
    except VocabularyError as error:
        if not unsure_ends:
            raise
        blame = _more_after(unsure_ends[0])
        raise VocabularyError(blame if is_spelt else f"{error}; or {blame}") from None
    return Index(dfa, (compile, (constraint, vocabulary)))


def _check_tokens(constraint: Constraint, scanner: Scanner) -> list[int | str]:
    """Raise if a token is missing, or ends the sequence where the constraint needs more.

    Returns the end tokens within a grammar, where only a search can tell what follows them.
    """
    ends = []
    for token in constraint.required_tokens():
        if token in scanner.ends:
            ends.append(token)
        elif not scanner.ids_of(token):
            raise VocabularyError(
                f"the constraint needs the token {token!r}, which this vocabulary lacks, "
                "or ends a sequence with and knows only by its id"
            )
    if not ends or not isinstance(constraint, PlacesTokens):
        return ends
    places = [place for place in constraint.token_places() if place.token in scanner.ends]
    for place in places:
        if place.may_be_last is False:
            raise VocabularyError(_more_after(place.token))
    return [place.token for place in places if place.may_be_last is None]


def _more_after(token: int | str) -> str:
    return f"the constraint needs more after the token {token!r}, which ends the sequence"


class _SharedIndexes:
    """The indexes of one vocabulary that are in use, and those that are likely to be again.

    An index is kept for later only once it has been asked for twice. So a flood of constraints that
    come once displaces none that recur, and none of them has to wait while another is freed.

    Each operation on the dictionaries is atomic, and a race costs at most a second index.
    """

    def __init__(self, scans: AgeingAccount) -> None:
        self._scans = scans
        self._seen: OrderedDict[bytes, ref[Index]] = OrderedDict()
        self._kept: OrderedDict[bytes, tuple[Index, int]] = OrderedDict()  # least recent first
        self._idle: set[bytes] = set()  # those of them that were not asked for in this turn

    def index(self, digest: bytes, constraint: Constraint, vocabulary: Vocabulary) -> Index:
        if (kept := self._kept.get(digest)) is not None:
            with suppress(KeyError):
                self._kept.move_to_end(digest)
            self._idle.discard(digest)
            return kept[0]
        seen = self._seen.get(digest)
        index = (seen and seen()) or _new_index(constraint, vocabulary)
        if seen is None:
            own = ref(index)
            seen = self._seen.setdefault(digest, own)
            if seen is own:
                while len(self._seen) > _REMEMBERED_DIGESTS:
                    self._seen.popitem(last=False)
                self._scans.track(self, 200)
                return index
        index = self._keep(digest, seen() or index, INSTALMENT + constraint.footprint)
        self._seen[digest] = ref(index)
        return index

    def age(self) -> bool:
        """An index that sits a turn out keeps its schema, and lets go of its many states."""
        for digest, (index, _) in list(self._kept.items()):
            if digest in self._idle:
                index.dfa.account.evict()
        self._idle = set(self._kept)
        for digest, seen in list(self._seen.items()):
            if seen() is None and seen is not _GONE and digest in self._seen:
                self._seen[digest] = _GONE
        return True

    def clear(self) -> None:
        self._kept.clear()

    def _keep(self, digest: bytes, index: Index, weight: int) -> Index:
        room = KEPT_INDEXES_SHARE * limits.current.cache_bytes
        if weight > room:
            return index
        # Their masks would keep the rows of dropped scans alive, so they are dropped together.
        index, _ = self._kept.setdefault(digest, (index, weight))
        self._scans.track(self, 200)
        self._scans.hasten(2 * weight)  # for the states that it will gather
        total = sum(weight for _, weight in list(self._kept.values()))
        with suppress(KeyError):
            while total > room:
                total -= self._kept.popitem(last=False)[1][1]
        return index
