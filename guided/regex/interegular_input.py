"""interegular's patterns and automata, as terms."""

from __future__ import annotations

import sys
from typing import Any

from guided.errors import ConstraintError
from guided.regex import charset
from guided.regex.charset import CharSet
from guided.regex.derivatives import closed
from guided.regex.kinds import Term
from guided.regex.terms import automaton


def is_interegular(source: object) -> bool:
    # Whoever holds one of its objects has imported it already.
    interegular = sys.modules.get("interegular")
    return interegular is not None and isinstance(source, interegular.Pattern | interegular.FSM)


def interegular_term(source: Any) -> Term:
    """The closed term for the texts that an interegular pattern or FSM accepts."""
    import interegular

    fsm = _as_fsm(source)
    chars_by_key = _chars_by_key(fsm.alphabet, interegular.fsm.anything_else)
    numbers = {state: number for number, state in enumerate(fsm.states)}
    transitions = [
        [
            (chars_by_key[key], numbers[target])
            for key, target in fsm.map.get(state, {}).items()
            if chars_by_key.get(key)
        ]
        for state in numbers
    ]
    return closed(
        automaton(transitions, {numbers[state] for state in fsm.finals}, numbers[fsm.initial])
    )


class PicklableFsm:
    """Unpickles as an FSM equal to `source`.

    interegular's patterns do not unpickle, and its FSMs come back with a copy of `anything_else`
    that nothing recognises.
    """

    def __init__(self, source: Any) -> None:
        self.fsm = _as_fsm(source)

    def __reduce__(self) -> tuple[Any, ...]:
        from interegular.fsm import anything_else

        fsm = self.fsm
        keys = {None if char is anything_else else char: key for char, key in fsm.alphabet.items()}
        return _restore_fsm, (keys, fsm.states, fsm.initial, fsm.finals, fsm.map)


def _restore_fsm(keys: dict[str | None, Any], *states_and_transitions: object) -> Any:
    from interegular.fsm import FSM, Alphabet, anything_else

    alphabet = {anything_else if char is None else char: key for char, key in keys.items()}
    return FSM(Alphabet(alphabet), *states_and_transitions)


def _as_fsm(source: Any) -> Any:
    import interegular

    try:
        return source if isinstance(source, interegular.FSM) else source.to_fsm()
    except interegular.Unsupported as error:
        raise ConstraintError(
            f"interegular cannot build this pattern ({error}); give Regex its text instead"
        ) from error


def _chars_by_key(alphabet: Any, anything_else: object) -> dict[int, CharSet]:
    symbols = [symbol for symbol in alphabet if symbol is not anything_else]
    for symbol in symbols:
        if not isinstance(symbol, str):
            raise ConstraintError(f"an FSM must read characters, but this one reads {symbol!r}")
    # Ignoring case leaves symbols such as "SS" in the alphabet, which no character equals.
    named = {symbol for symbol in symbols if len(symbol) == 1}
    chars_by_key = {
        key: charset.from_text(named.intersection(members))
        for key, members in alphabet.by_transition.items()
    }
    if anything_else in alphabet:
        key = alphabet[anything_else]
        unnamed = charset.complement(charset.from_text(named))
        chars_by_key[key] = charset.union(chars_by_key[key], unnamed)
    return chars_by_key
