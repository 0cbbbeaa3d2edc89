"""The slow, obvious matcher: each token's bytes go to the parser states one by one.

It has no trie, no scans and no memo. The tests hold the engine's masks equal to its masks.
"""

from guided.fsm.language.captures import Capture


class Reference:
    def __init__(self, constraint, vocabulary):
        self.vocabulary = vocabulary
        start = constraint.start()
        self.threads, self.can_end = list(start.expand()), start.can_end

    def allowed(self):
        tokens = {
            token
            for token, text in enumerate(self.vocabulary.tokens)
            if text and any(feed(self.threads, text))
        }
        return tokens | set(self.vocabulary.eos_token_ids if self.can_end else ())

    def advance(self, token):
        self.threads, self.can_end = feed(self.threads, self.vocabulary.tokens[token])


def feed(threads, text):
    can_end = False
    for byte in text:
        threads, can_end = step(threads, byte)
    return threads, can_end


def step(threads, byte):
    following, can_end = [], False
    for lexer, parser in threads:
        if isinstance(lexer, bytes):
            if lexer[0] != byte:
                continue
            rest = lexer[1:]
            complete, goes_on = not rest, bool(rest)
        else:
            rest = lexer.step(byte)
            if rest is None:
                continue
            complete, goes_on = rest.accepting, not rest.has_no_transitions
        if goes_on:
            following.append(
                (rest, parser.read(bytes([byte])) if isinstance(parser, Capture) else parser)
            )
        if complete:
            reached = parser.finish(bytes([byte])) if isinstance(parser, Capture) else parser
            if reached is not None:
                following += reached.expand()
                can_end |= reached.can_end
    return list(dict.fromkeys(following)), can_end
