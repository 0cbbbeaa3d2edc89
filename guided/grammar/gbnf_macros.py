"""XGrammar's macros in GBNF, such as `Regex("[0-9]+")` and `TagDispatch(("<call>", call))`."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from guided.composition import FreeText, Marker, Repeat, Token
from guided.composition.text import FreeTextBefore, check_watched, up_to_special_token
from guided.constraint import Constraint
from guided.fsm.language import UNBOUNDED
from guided.grammar.gbnf_words import string_value
from guided.grammar.rules import Expression, Reference, Repetition, all_of, any_of
from guided.grammar.words import Word, token_ids
from guided.regex import charset, terms
from guided.regex.ecma import xgrammar_term
from guided.regex.kinds import EMPTY
from guided.regex.quotations import quotations_from

_REGEX_FLAGS = {"i": re.IGNORECASE, "s": re.DOTALL, "u": 0}
_ESCAPED_IN_JSON = charset.from_text('"\\' + "".join(map(chr, range(0x20))))

Value: TypeAlias = "Word | list[Value]"


class Call(NamedTuple):
    macro: Word
    values: list[Value]
    options: dict[str, Value]  # each is removed as it is read

    def word(self, value: Value, kind: str, what: str) -> Word:
        if not isinstance(value, Word) or value.kind != kind:
            place = value if isinstance(value, Word) else self.macro
            raise place.location.error(f"{self.macro.text}(...) takes {what} here")
        return value

    def text(self, value: Value) -> str:
        return string_value(self.word(value, "string", "a string"))

    def token_ids(self, values: Iterable[Value]) -> list[int]:
        return token_ids(
            [self.word(each, "name", "a token id").text for each in values], self.macro
        )

    def flag(self, name: str, default: bool) -> bool:
        if name not in self.options:
            return default
        word = self.word(self.options.pop(name), "name", "true or false")
        if word.text not in ("true", "false"):
            raise word.location.error(f"{name} must be true or false")
        return word.text == "true"

    def group(self, value: Value) -> list[Value]:
        if isinstance(value, Word):
            raise value.location.error(f"{self.macro.text}(...) takes parentheses here")
        return value

    def dispatched(self) -> list[tuple[Value, Reference]]:
        found = []
        for pair in map(self.group, self.values):
            if len(pair) != 2:
                raise self.macro.location.error("each pair is a trigger and a rule's name")
            rule = self.word(pair[1], "name", "a rule's name")
            found.append((pair[0], Reference(rule.text, rule.location)))
        return found


def read_macro(macro: Word, words: deque[Word]) -> Expression:
    """Take the arguments from `words`, which start at the opening parenthesis."""
    words.popleft()
    options: dict[str, Value] = {}
    call = Call(macro, _values(macro, words, options), options)
    expression = MACROS[macro.text](call)
    for name in options:
        raise macro.location.error(f"{macro.text}(...) has no argument {name!r:.40}")
    return expression


def _values(macro: Word, words: deque[Word], options: dict[str, Value] | None) -> list[Value]:
    """Up to the closing parenthesis. Named ones go into `options`."""
    values: list[Value] = []
    name = None
    while words:
        word = words.popleft()
        if word.kind == ")":
            return values
        if options is not None and word.kind == "name" and words and words[0].kind == "=":
            name = word.text
            words.popleft()
        elif word.kind != ",":
            value = _values(macro, words, None) if word.kind == "(" else word
            if options is None or name is None:
                values.append(value)
            else:
                options[name], name = value, None
    raise macro.location.error(f"{macro.text}( is never closed")


def _regex(call: Call) -> Expression:
    if len(call.values) != 1:
        raise call.macro.location.error("Regex(...) takes one string")
    word = call.word(call.values[0], "string", "one string")
    letters = call.text(call.options.pop("flags")) if "flags" in call.options else "s"
    if unknown := set(letters).difference(_REGEX_FLAGS):
        raise call.macro.location.error(f"the flags are i, s and u, not {min(unknown)}")
    pattern = string_value(word)
    with word.location.blamed():
        term = xgrammar_term(pattern, sum(_REGEX_FLAGS[letter] for letter in set(letters)))
    if call.flag("json_string", False):
        return terms.both(term, terms.repeat(terms.chars(charset.complement(_ESCAPED_IN_JSON))))
    return term


def _tag_dispatch(call: Call) -> Expression:
    rules = [(call.text(trigger), rule) for trigger, rule in call.dispatched()]
    excludes = [call.text(each) for each in call.group(call.options.pop("excludes", []))]
    with call.macro.location.blamed("TagDispatch"):
        avoided = check_watched([*(trigger for trigger, _ in rules), *excludes])
        into = [
            all_of([FreeTextBefore(avoided, trigger), Marker(trigger), rule])
            for trigger, rule in rules
        ]
        return _dispatch(call, Repeat(up_to_special_token(avoided)), into, FreeText(avoided))


def _token_tag_dispatch(call: Call) -> Expression:
    rules = [(call.token_ids([trigger])[0], rule) for trigger, rule in call.dispatched()]
    excludes = call.group(call.options.pop("excludes", []))
    avoided = [*(trigger for trigger, _ in rules), *(call.token_ids(excludes) if excludes else ())]
    into = [all_of([Token(trigger), rule]) for trigger, rule in rules]
    return _dispatch(call, Repeat(Token(*avoided, negate=True)), into, EMPTY)


def _dispatch(call: Call, free: Constraint, into: list[Expression], last: Expression) -> Expression:
    """After `free` comes a way `into` a rule, or the `last` of the free output."""
    if call.flag("loop_after_dispatch", True):
        return all_of([Repetition(all_of([free, any_of(into)]), 0, UNBOUNDED), free, last])
    return all_of([free, any_of([last, *into])])


MACROS: dict[str, Callable[[Call], Expression]] = {
    "Token": lambda call: Token(*call.token_ids(call.values)),
    "ExcludeToken": lambda call: Token(*call.token_ids(call.values), negate=True),
    "Regex": _regex,
    "Substring": lambda call: quotations_from([call.text(each) for each in call.values]),
    "TagDispatch": _tag_dispatch,
    "TokenTagDispatch": _token_tag_dispatch,
}
