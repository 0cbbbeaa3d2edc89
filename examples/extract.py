"""Fill a Pydantic model from a text."""

from pydantic import BaseModel, Field

import guided

llm = guided.load("HuggingFaceTB/SmolLM2-360M-Instruct")


class Person(BaseModel):
    name: str
    age: int = Field(description="In years.")


print(repr(llm.generate("Maria Okoye turned 34 in May.", Person)))
