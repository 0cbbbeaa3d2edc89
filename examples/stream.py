"""Show an object while it is being written."""

from pydantic import BaseModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from guided.hf import stream

name = "HuggingFaceTB/SmolLM2-360M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(name)


class City(BaseModel):
    name: str
    country: str


chat = [{"role": "user", "content": "Tell me about Oslo in JSON."}]
for city in stream(model, tokenizer, chat, City):
    print(repr(city))
