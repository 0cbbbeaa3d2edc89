"""From a set of objects to the parser states that write one as a tool's XML parameters."""
