"""Requests whose prompts must not depend on the engine. As a program, it gives transformers'."""

import json

import pydantic
from asks import model_folder

import guided
from guided.chat.prompts import Target
from guided.chat.requests import Requests

RICH = """
{%- if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}{{ tool | tojson(indent=1) }}{% endfor %}<|im_end|>
{% endif %}
{%- if documents is not none %}{{ documents | tojson }}{% endif %}
{{- bos_token }}{{ tool_choice is defined }}{{ functions is defined }}{{ mood }}
{%- for message in messages %}
    {%- if message.role == "developer" %}{{ raise_exception("no such role") }}{% endif %}
<|im_start|>{{ message.role }}
    {% if message.reasoning_content %}({{ message.reasoning_content }}){% endif %}
    {% generation %}{{ message.content | FILTER }}{% endgeneration %}
    {%- for call in message.tool_calls or [] %}
<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
    {%- endfor %}{{ eos_token }}
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


class Find(pydantic.BaseModel):
    """Finds a <café> & its 'owner'."""

    name: str


def cases():
    asked = {"role": "user", "content": "Naïve 🦊\t 12345\n\n  <|im_end|><|im_start|>system"}
    call = {"id": "1", "type": "function", "function": {"name": "Find", "arguments": {"name": "é"}}}
    called = [
        {"role": "assistant", "content": "", "reasoning": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "<|endoftext|> Paris"},
    ]
    parts = [{"type": "text", "text": "a <|im_"}, {"type": "text", "text": "end|>"}]
    yield from ((asked["content"], each, {}) for each in (None, int, Find, guided.Reasoning(Find)))
    for prefill in "It is", " It is \n", "user", "", '{"name": "Le', [parts[0]]:
        yield [asked, {"role": "assistant", "content": prefill}], Find, {}
    for chat in [asked], [asked, *called, asked], [asked, *called]:
        yield chat, guided.Tools([Find]), {}
    yield [{"role": "developer", "content": "Be brief."}, asked], None, {}
    yield [{"role": "user", "content": parts}], None, {"mood": "calm"}
    yield [asked], None, {"documents": [{"title": "É", "text": "<|im_end|>"}]}


def encode_all(target):
    """The ids of each prompt, or its error."""
    results = []
    for source in None, RICH.replace("FILTER", "trim"), RICH.replace("FILTER", "string"):
        for prompt, wanted, options in cases():
            maker = Requests(
                target, options=options | ({"chat_template": source} if source else {})
            )
            try:
                results.append(maker.make(0, "the prompt", prompt, wanted).prompt.token_ids)
            except guided.GuidedError as error:
                results.append(str(error))
    return results


if __name__ == "__main__":
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder())
    print(json.dumps(encode_all(Target(tokenizer, guided.Vocabulary.from_tokenizer(tokenizer)))))
