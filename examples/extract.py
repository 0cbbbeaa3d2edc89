"""Fill a Pydantic model from a text."""

from pydantic import BaseModel, Field
from transformers import AutoModelForCausalLM, AutoTokenizer

from guided.hf import generate

name = "HuggingFaceTB/SmolLM2-360M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(name)


class Person(BaseModel):
    name: str
    age: int = Field(description="In years.")


print(repr(generate(model, tokenizer, "Maria Okoye turned 34 in May.", Person)))
