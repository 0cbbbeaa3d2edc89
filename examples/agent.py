"""Let the model call three functions until it can give a typed answer."""

import pydantic

import guided

HOMES = {"Ada": "Oslo", "Ben": "Lima"}
WEATHER = {"Oslo": {"degrees": 4, "sky": "rain"}, "Lima": {"degrees": 22, "sky": "clear"}}
TIMES = {"Oslo": "18:30", "Lima": "12:30"}


def find_city(person: str) -> object:
    """Find the city where a person lives."""
    return {"city": HOMES[person]}


def get_weather(city: str) -> object:
    """Get the current weather in a city."""
    return WEATHER[city]


def get_time(city: str) -> object:
    """Get the current time in a city."""
    return {"time": TIMES[city]}


class Report(pydantic.BaseModel):
    city: str
    degrees: int
    sky: str
    time: str


functions = {each.__name__: each for each in (find_city, get_weather, get_time)}
tools = guided.Tools(functions.values(), answer=Report, parallel=False)
last_turn = guided.Tools(functions.values(), "none", answer=Report)
question = "Find the city where Ada lives. Then get the weather and the time there."
chat = [{"role": "user", "content": question}]
made: list[guided.Call] = []


def check(reply: guided.Reply) -> str | None:
    """A small model repeats its calls, and guesses what it should look up."""
    if any(call in made for call in reply.calls):
        return "that call was made already, so call another tool or answer"
    known = " ".join(each["content"] for each in chat if each["role"] != "assistant")
    values = reply.calls[0].arguments if reply.calls else reply.answer.model_dump()
    if guessed := [name for name, value in values.items() if str(value) not in known]:
        return f"the {guessed[0]} is a guess, so call the tool that gives it"
    return None


llm = guided.load("ibm-granite/granite-4.0-350m")
for _ in range(6):
    has_all = {call.name for call in made} == functions.keys()
    chat.append(
        reply := llm.generate(chat, last_turn if has_all else tools, check=check, retries=3)
    )
    if not reply.calls:
        break
    for call in reply.calls:
        try:
            result = functions[call.name](**call.arguments)
        except KeyError as error:
            result = f"Nothing was found for {error}."
        print(f"{call.name}({call.arguments}) -> {result}")
        chat.append(call.result(result))
        made.append(call)
print(repr(reply.answer))
