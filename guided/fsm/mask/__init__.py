"""From a DFA state's threads, through their scans, to its mask."""
