"""Let the model call a function, and give it the result."""

import guided

llm = guided.load("HuggingFaceTB/SmolLM2-360M-Instruct")


def get_weather(city: str) -> dict[str, object]:
    """Get the current weather in a city.

    Args:
        city: The city's name.
    """
    return {"city": city, "celsius": 4, "sky": "rain"}


tools = guided.Tools([get_weather])
chat = [{"role": "user", "content": "What's the weather in Oslo?"}]
reply = llm.generate(chat, tools)
print(reply.calls)

chat.append(reply)
chat += [call.result(get_weather(**call.arguments)) for call in reply.calls]
print(llm.generate(chat, tools).text)
