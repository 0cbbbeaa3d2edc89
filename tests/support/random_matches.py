"""Random texts that a term matches, and near misses of them."""

from guided.regex import charset
from guided.regex.derivatives import branches
from guided.regex.liveness import is_live, shortest_length


def random_match(rng, term, length=20):
    """Wanders for up to `length` characters, then takes a shortest way to the end."""
    text = []
    wander = rng.randint(0, length)
    while True:
        moves = [move for move in branches(term) if is_live(move[1])]
        if not moves or (term.nullable and len(text) >= wander):
            return "".join(text)
        if len(text) >= wander + length:
            nearest = min(shortest_length(target) for _, target in moves)
            moves = [move for move in moves if shortest_length(move[1]) == nearest]
        members, term = rng.choice(moves)
        start, stop = rng.choice(list(charset.ranges(members)))
        text.append(chr(rng.choice([start, stop - 1, rng.randrange(start, stop)])))


def mutated(rng, text, alphabet):
    """`text` with one character inserted, replaced or removed."""
    place = rng.randint(0, len(text))
    return text[:place] + rng.choice(["", *alphabet]) + text[place + rng.randint(0, 1) :]
