"""A program for a checkout of a release: times its `classify`, which scores every label."""

import json
import sys
import time

import torch
import transformers

from guided.hf import classify

if __name__ == "__main__":
    name, threads, chats, labels = json.load(sys.stdin)
    torch.set_num_threads(threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    classify(model, tokenizer, "Hello.", ["a", "b"])
    started = time.perf_counter()
    results = [classify(model, tokenizer, chat, labels) for chat in chats]
    print(json.dumps([time.perf_counter() - started, results]))
