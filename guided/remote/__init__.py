"""Runs the jobs against an OpenAI-compatible server. `guided.load(url)` is the way in."""

from guided.packages import require

require("a model behind a URL", "remote", "openai")
