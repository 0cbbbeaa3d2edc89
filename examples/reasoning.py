"""Think first, and then give a number."""

import guided

llm = guided.load("HuggingFaceTB/SmolLM2-360M-Instruct")

question = "Tom has 12 eggs and breaks 5. How many are left?"
result = llm.generate(question, guided.Reasoning(int, max_tokens=200))
print(result.reasoning)
print(result.answer)
