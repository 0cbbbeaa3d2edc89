"""Run many prompts in batches, and keep going if one fails."""

import guided

llm = guided.load("HuggingFaceTB/SmolLM2-360M-Instruct")

countries = ["France", "Japan", "the Republic of Kenya"]
prompts = (f"What is the capital of {each}?" for each in countries)
capital = guided.Regex(r"The capital of [\w ]+ is \w+\.")
for output in llm.generate(prompts, capital, batch_size=2, return_exceptions=True):
    print("failed:" if isinstance(output, guided.GuidedError) else "ok:", output)
