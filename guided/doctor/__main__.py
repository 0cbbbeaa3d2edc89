"""`python -m guided.doctor`, which is `python -m guided doctor`."""

import sys

from guided.cli import main

if __name__ == "__main__":
    sys.exit(main(["doctor", *sys.argv[1:]]))
