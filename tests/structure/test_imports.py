import subprocess
import sys

PROGRAM = """
import sys, guided
vocabulary = guided.Vocabulary([bytes([n]) for n in range(256)] + [None], [256])
for constraint in guided.Regex("a+"), guided.JsonSchema(True), guided.Choice(["a"]):
    guided.compile(constraint, vocabulary).matcher().fill_bitmask(guided.allocate_bitmask(1, 257))
print(*sys.modules)
"""


def test_the_engine_loads_no_heavy_library():
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True
    )
    heavy = {"torch", "triton", "transformers", "lark", "pydantic", "interegular"}
    assert heavy.intersection(run.stdout.split()) == set()
