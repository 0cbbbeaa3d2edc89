"""Get the probability of each label."""

from transformers import AutoModelForCausalLM, AutoTokenizer

from guided.hf import classify

name = "HuggingFaceTB/SmolLM2-360M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(name)

reviews = ["I loved it.", "Dreadful, and far too long."]
for chances in classify(model, tokenizer, reviews, ["positive", "negative"]):
    label = max(chances, key=chances.get)
    print(label, f"{chances[label]:.0%}")
