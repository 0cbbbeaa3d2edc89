"""From a set of values to the parser states that write it as JSON."""
