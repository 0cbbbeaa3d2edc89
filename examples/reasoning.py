"""Think first, and then give a number."""

from transformers import AutoModelForCausalLM, AutoTokenizer

import guided
from guided.hf import generate

name = "HuggingFaceTB/SmolLM2-360M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(name)

question = "Tom has 12 eggs and breaks 5. How many are left?"
result = generate(model, tokenizer, question, guided.Reasoning(int, max_tokens=200))
print(result.reasoning)
print(result.answer)
