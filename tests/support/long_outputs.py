"""A backend that writes a given text, and texts of any length for each kind of result."""

import json

import numpy as np

import guided
from tool_cases import Stop, template, weather, weather_on_route

_SENTENCE = 'Sentence {} has a "quotation", a {{brace}} and a café. '


class Scripted(guided.Backend):
    """Its logits ask for the next token of `text`, and then for the end."""

    def __init__(self, tokenizer, text):
        self.script = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
        self.width, self.length, self.start = len(tokenizer), 0, None

    def score(self, feeds):
        ((_, tokens, scored),) = feeds
        logits = np.zeros((len(scored), self.width), np.float32)
        for row, place in enumerate(scored):
            self.start = self.start or self.length + place
            logits[
                row, self.script[min(self.length + place - self.start, len(self.script) - 1)]
            ] = 9
        self.length += len(tokens)
        return logits

    def truncate(self, sequence, length):
        self.length = length
        return length


def prose(count):
    return "".join(map(_SENTENCE.format, range(count))).strip()


def _stops(count):
    return [{"town": f"T{number % 99}", "nights": number} for number in range(count)]


def _call(name, **arguments):
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


# For each kind, the constraint, and the text that has so many parts.
KINDS = {
    "text": (None, prose),
    "string": (dict[str, str], lambda n: json.dumps({"story": prose(n)}, ensure_ascii=False)),
    "list": (dict[str, list[Stop]], lambda n: json.dumps({"stops": _stops(n)})),
    "reasoning": (guided.Reasoning(list[int]), lambda n: f"<think>\n{prose(n)}\n</think>\n\n[7]"),
    "reply": (guided.Tools([weather]), prose),
    "answer": (
        guided.Tools([weather], answer=dict[str, list[Stop]]),
        lambda n: json.dumps({"stops": _stops(n)}),
    ),
    "argument": (guided.Tools([weather]), lambda n: _call("weather", city=prose(n))),
    "arguments": (
        guided.Tools([weather_on_route]),
        lambda n: _call("weather_on_route", stops=_stops(n)),
    ),
}


def stream(tokenizer, kind, count, **options):
    """With the backend, whose `length` tells how far the stream is."""
    constraint, write = KINDS[kind]
    tokenizer.chat_template = template("qwen3")
    backend = Scripted(tokenizer, write(count))
    options = {"max_tokens": 2 * len(backend.script), **options}
    return guided.Model(backend, tokenizer).stream("Go on.", constraint, **options), backend
