"""Show an object while it is being written."""

from pydantic import BaseModel

import guided

llm = guided.load("HuggingFaceTB/SmolLM2-360M-Instruct")


class City(BaseModel):
    name: str
    country: str


chat = [{"role": "user", "content": "Tell me about Oslo in JSON."}]
for city in llm.stream(chat, City):
    print(repr(city))
