"""Let the model call a function until it can give a typed answer."""

import pydantic

import guided

llm = guided.load("HuggingFaceTB/SmolLM2-360M-Instruct", dtype="float32")


def get_weather(city: str) -> dict[str, object]:
    """Get the current weather in a city."""
    return {"degrees": 4, "sky": "rain"}


class Forecast(pydantic.BaseModel):
    degrees: int
    sky: str


tools = guided.Tools([get_weather], answer=Forecast)
chat = [{"role": "user", "content": "What's the weather in Oslo?"}]
for _ in range(3):
    chat.append(reply := llm.generate(chat, tools))
    if not reply.calls:
        break
    chat += [call.result(get_weather(**call.arguments)) for call in reply.calls]
print(repr(reply.answer))
