"""Ask about an image. It needs Pillow."""

from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

import guided

name = "HuggingFaceTB/SmolVLM-256M-Instruct"
model = AutoModelForImageTextToText.from_pretrained(name, dtype="float32")
processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
llm = guided.Model(model, processor)

picture = {"type": "image", "image": Image.new("RGB", (64, 64), "blue")}
chat = [{"role": "user", "content": [picture, {"type": "text", "text": "What colour is this?"}]}]
print(llm.generate(chat, guided.Regex(r" ?(Red|Green|Blue)\.?")).strip())
chances = llm.classify(chat, ["Red.", "Green.", "Blue."])
print(max(chances, key=chances.get))
