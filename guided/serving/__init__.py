"""What the built-in server and vLLM share: their settings, and the fields that constrain."""
