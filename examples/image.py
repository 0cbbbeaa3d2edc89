"""Ask about an image. It needs Pillow."""

from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

import guided
from guided.hf import classify, generate

name = "HuggingFaceTB/SmolVLM-256M-Instruct"
model = AutoModelForImageTextToText.from_pretrained(name, dtype="float32")
processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)

picture = {"type": "image", "image": Image.new("RGB", (64, 64), "blue")}
chat = [{"role": "user", "content": [picture, {"type": "text", "text": "What colour is this?"}]}]
print(generate(model, processor, chat, guided.Regex(r" ?(Red|Green|Blue)\.?")).strip())
chances = classify(model, processor, chat, ["Red.", "Green.", "Blue."])
print(max(chances, key=chances.get))
