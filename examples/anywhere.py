"""Run the same jobs on any source: a Hub name, a GGUF file, or the URL of a server."""

import sys

from pydantic import BaseModel

import guided

llm = guided.load(sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct")


class Person(BaseModel):
    name: str
    age: int


def get_weather(city: str) -> str:
    """Give the weather in a city."""
    return "rain"


print(llm.generate(["What is 2 + 2?", "How many days has a week?"], int))
print(llm.generate("In which year was the Moon landing?", guided.Regex(r"\d{4}")))
*_, person = llm.stream("Ada Lovelace is 36 years old.", Person)
print(repr(person))

tools = guided.Tools([get_weather], "get_weather")
print(llm.generate("What is the weather in Oslo?", tools).calls)

examples = [("Bo, who is 7, has a cat.", Person(name="Bo", age=7))]
found = llm.extract("Grace Hopper, who is 85, has a boat.", Person, examples=examples)
print(repr(found.value), f"{found.fields['/age'].confidence:.1f}")

chances = llm.classify("What a waste of money.", ["positive", "negative"])
print(max(chances, key=chances.get))
