"""One module per family of tokenizers.

Tokenizers are recognised by what they offer rather than by their class, so that no tokenizer
library is imported here and subclasses and proxies work as well as the originals.
"""
