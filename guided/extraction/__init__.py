"""From a text and what a model wrote of it to values with their spans and confidence."""
