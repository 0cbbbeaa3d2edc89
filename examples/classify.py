"""Get the probability of each label."""

import guided

llm = guided.load("HuggingFaceTB/SmolLM2-360M-Instruct")

reviews = ["I loved it.", "Dreadful, and far too long."]
for chances in llm.classify(reviews, ["positive", "negative"]):
    label = max(chances, key=chances.get)
    print(label, f"{chances[label]:.0%}")
