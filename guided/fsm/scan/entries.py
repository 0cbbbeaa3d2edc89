"""The scans of a dictionary's entries, each made from the last by the words that came or went."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from guided.fsm.language.lookups import Entries, numbers_in
from guided.fsm.language.words import branches
from guided.fsm.scan.scanner import Frontier, Scanner
from guided.fsm.scan.token_sets import TokenSets
from guided.fsm.scan.trie import Trie

# Up to this many tokens are quicker to go through than to keep in a row.
_MAX_LISTED = 48


class EntryTokens:
    """The tokens below some trie nodes that stay within a range of entries, whichever are on offer.

    With the words `name"` and `note"`, the token `n` is allowed while either is, and `na` only
    while the first is.
    """

    def __init__(self, trie: Trie, nodes: Iterable[int], entries: Entries) -> None:
        dictionary = entries.dictionary
        texts, numbers = dictionary.texts, dictionary.numbers
        find, first_child, token_at = trie.labels.find, trie.first_child, trie.token
        self._dictionary = dictionary
        self._spans: list[tuple[int, int, int]] = []  # a token, and the texts that it begins
        self.crossed: set[int] = set()  # the words whose end some token runs past
        pending = [(node, entries.start, entries.stop, entries.depth) for node in nodes]
        while pending:
            node, *span = pending.pop()
            for byte, start, stop in branches(texts, *span):
                child = find(byte, first_child[node], first_child[node + 1])
                if child < 0:
                    continue
                if (token := token_at[child]) >= 0:
                    self._spans += [
                        (each, start, stop) for each in (token, *trie.duplicate_ids.get(token, ()))
                    ]
                if first_child[child] == first_child[child + 1]:
                    continue
                if len(texts[start]) == span[2] + 1:
                    self.crossed.add(numbers[start])
                else:
                    pending.append((child, start, stop, span[2] + 1))
        self._all_words = dictionary.bits(entries.start, entries.stop)
        by_word: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for each in self._spans if len(self._spans) > _MAX_LISTED else ():
            for number in numbers[each[1] : each[2]]:
                by_word[number].append(each)
        self._by_word = {number: tuple(spans) for number, spans in by_word.items()}  # not traced
        self._whole: bytes | None = None
        self._latest: tuple[int, bytes] | None = None  # some words, and their row
        self.cost = 500 + 200 * len(self._spans) + 150 * len(self._by_word)

    def allowed(self, words: int, rows: TokenSets) -> tuple[bytes | None, tuple[int, ...]]:
        """A row and some more tokens: those that begin one of `words`."""
        bits = self._dictionary.bits
        if not self._by_word:
            return None, tuple([token for token, *span in self._spans if words & bits(*span)])
        self._whole = self._whole or rows.of([token for token, _, _ in self._spans])
        known = [(self._all_words, self._whole), *filter(None, [self._latest])]
        earlier, row = min(known, key=lambda each: (each[0] ^ words).bit_count())
        changes = {
            token: bool(words & bits(start, stop))
            for number in numbers_in(earlier ^ words)
            for token, start, stop in self._by_word.get(number, ())
        }
        row = rows.changed(row, changes)
        self._latest = words, row
        return row, ()


def entry_tokens(scanner: Scanner, frontier: Frontier, entries: Entries) -> EntryTokens:
    key = (frontier, entries.dictionary, entries.start, entries.depth)
    tokens: EntryTokens | None = scanner.memo.recall(key)
    if tokens is None:
        tokens = EntryTokens(scanner.trie, frontier.array().tolist(), entries)
        scanner.memo.keep(key, tokens, tokens.cost)
    return tokens
