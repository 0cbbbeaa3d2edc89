"""Let the model call a function, and give it the result."""

from transformers import AutoModelForCausalLM, AutoTokenizer

import guided
from guided.hf import generate

name = "HuggingFaceTB/SmolLM2-360M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(name)


def get_weather(city: str) -> dict[str, object]:
    """Get the current weather in a city.

    Args:
        city: The city's name.
    """
    return {"city": city, "celsius": 4, "sky": "rain"}


tools = guided.Tools([get_weather])
chat = [{"role": "user", "content": "What's the weather in Oslo?"}]
reply = generate(model, tokenizer, chat, tools)
print(reply.calls)

chat.append(reply)
chat += [call.result(get_weather(**call.arguments)) for call in reply.calls]
print(generate(model, tokenizer, chat, tools).text)
