"""Run many prompts in batches, and keep going if one fails."""

from transformers import AutoModelForCausalLM, AutoTokenizer

import guided
from guided.hf import generate

name = "HuggingFaceTB/SmolLM2-360M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(name)

countries = ["France", "Japan", "the Republic of Kenya"]
prompts = (f"What is the capital of {each}?" for each in countries)
capital = guided.Regex(r"The capital of [\w ]+ is \w+\.")
for output in generate(model, tokenizer, prompts, capital, batch_size=2, return_exceptions=True):
    print("failed:" if isinstance(output, guided.GuidedError) else "ok:", output)
