"""One request in the words of each endpoint, and its answer in the words of chat completions."""

from typing import NamedTuple

from cases import TOOL, WEATHER

TEXT_ENDPOINTS = ("chat", "completions", "responses", "messages")
TOOL_ENDPOINTS = ("chat", "named", "responses", "messages")
MESSAGES = [{"role": "user", "content": "What is the weather in Oslo?"}]
_ENDINGS = {
    "completed": "stop",
    "incomplete": "length",
    "end_turn": "stop",
    "max_tokens": "length",
    "tool_use": "tool_calls",
}


class Answer(NamedTuple):
    ending: str
    text: str
    arguments: str | dict  # of the tool call


def ask(server, endpoint, stream, max_tokens, **fields):
    fields["stream"] = stream
    if endpoint == "responses":
        answer = server.post("/responses", input=MESSAGES, max_output_tokens=max_tokens, **fields)
        return _read_response(answer[-1]["response"] if stream else answer)
    fields["max_tokens"] = max_tokens
    if endpoint == "messages":
        answer = server.post("/messages", messages=MESSAGES, **fields)
        return _read_message_events(answer) if stream else _read_message(answer)
    if endpoint == "completions":
        answer = server.post("/completions", prompt="Go on.", **fields)
    else:
        answer = server.post("/chat/completions", messages=MESSAGES, **fields)
    return _read_choices([chunk["choices"][0] for chunk in (answer if stream else [answer])])


def call_tool(server, endpoint, stream, max_tokens):
    tool, choice = {
        "chat": (TOOL, "required"),
        "named": (TOOL, {"type": "function", "function": {"name": "weather"}}),
        "responses": ({"type": "function", **TOOL["function"]}, "required"),
        "messages": ({"name": "weather", "input_schema": WEATHER, "strict": True}, {"type": "any"}),
    }[endpoint]
    return ask(
        server, endpoint, stream, max_tokens, tools=[tool], tool_choice=choice, temperature=0
    )


def _read_choices(choices):
    parts = [each.get("message") or each.get("delta") or each for each in choices]
    text = "".join(part.get("content") or part.get("text") or "" for part in parts)
    calls = [call["function"] for part in parts for call in part.get("tool_calls") or ()]
    arguments = "".join(call.get("arguments") or "" for call in calls)
    return Answer(choices[-1]["finish_reason"], text, arguments)


def _read_response(response):
    items = response["output"]
    texts = [
        part["text"] for each in items if each["type"] == "message" for part in each["content"]
    ]
    arguments = "".join(item.get("arguments", "") for item in items)
    return Answer(_ENDINGS[response["status"]], "".join(texts), arguments)


def _read_message(message):
    blocks = message["content"]
    text = "".join(block.get("text", "") for block in blocks)
    return Answer(_ENDINGS[message["stop_reason"]], text, blocks[-1].get("input", ""))


def _read_message_events(events):
    deltas = [event["delta"] for event in events if "delta" in event]
    text, arguments = ("".join(d.get(key, "") for d in deltas) for key in ("text", "partial_json"))
    return Answer(_ENDINGS[deltas[-1]["stop_reason"]], text, arguments)
