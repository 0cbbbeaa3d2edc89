"""The server's setting of the garbage collector, in a process of its own."""

import subprocess
import sys

PROGRAM = """
import gc, weakref
from guided.server import collector

class Loop:
    def __init__(self):
        self.itself = self

collector._SPARE_BLOCKS = 200_000
collector.shorten_pauses()
loop, cache = Loop(), [[] for _ in range(100_000)]
gc.collect()
assert len(gc.get_objects()) < 1000
dropped = weakref.ref(loop)
del loop
gc.collect()
assert dropped() is not None
cache += [[] for _ in range(200_000)]
gc.collect()
gc.collect()
assert dropped() is None and len(gc.get_objects()) < 1000
"""


def test_survivors_are_not_traced_again_until_the_heap_has_grown():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
