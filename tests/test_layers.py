"""Imports point one way, as docs/architecture.md lays out. Those inside functions count too."""

import ast
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "guided"

# From the bottom up. A part may import only from the layers below its own.
LAYERS = [
    {"errors"},
    {"limits", "text_files", "pretrained", "kernels"},
    {"work", "snapshots"},
    {"fsm"},
    {"constraint", "vocabulary", "budget_argument"},
    {"regex", "choice", "compiler"},
    {"schema", "composition", "indexes"},
    {"grammar", "hook"},
    {"tags"},
    {"__init__"},
    {"hf", "vllm"},
    {"doctor"},
    {"cli"},
    {"__main__"},
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer}

FRONT_ENDS = {"regex", "schema", "grammar", "choice", "composition", "tags"}
KNOWS_NOTHING_OF = {
    **dict.fromkeys(FRONT_ENDS, frozenset({"vocabulary", "compiler", "indexes", "kernels"})),
    "fsm": {"kernels"},
    "compiler": {"kernels"},
    "vocabulary": {"kernels"},
}

# The only parts that may import each library. Any may import NumPy.
IMPORTERS = {
    "interegular": {"regex"},
    "lark": {"grammar"},
    "pydantic": {"schema", "hf"},
    "regex": {"regex"},
    "torch": {"kernels", "pretrained", "hf", "vllm", "cli"},
    "transformers": {"pretrained", "hf", "doctor"},
    "triton": {"kernels", "doctor"},
    "vllm": {"vllm", "cli"},
    "yaml": {"schema"},
}


def part_of(module):
    """What holds `guided.a.b`: the part `a`, or the package's face if `a` is a public name."""
    name = [*module.split("."), ""][1]
    return name if name in HEIGHTS else "__init__"


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """Each import as (file, the file's part, the imported name)."""
    return [
        (str(file), file.parts[0].removesuffix(".py"), name)
        for file in (path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py")))
        for name in imports_of(PACKAGE / file)
    ]


@pytest.fixture(scope="module")
def crossings(imports):
    """Each import of another part, as (file, the file's part, the other part)."""
    return {
        (file, part, part_of(name))
        for file, part, name in imports
        # A `__main__` is a program, which stands above everything.
        if name.split(".")[0] == "guided" and part_of(name) != part and "__main__" not in file
    }


def test_every_part_has_a_layer():
    files = (path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))
    assert {file.parts[0].removesuffix(".py") for file in files} == set(HEIGHTS)


def test_imports_point_down(crossings):
    assert not {(file, other) for file, part, other in crossings if HEIGHTS[other] >= HEIGHTS[part]}


def test_parts_that_stand_side_by_side_know_nothing_of_each_other(crossings):
    assert not {
        (file, other) for file, part, other in crossings if other in KNOWS_NOTHING_OF.get(part, ())
    }


def test_each_library_stays_in_its_own_parts(imports):
    for_all = {"guided", "numpy", *sys.stdlib_module_names}
    assert not {
        (file, library)
        for file, part, name in imports
        if (library := name.split(".")[0]) not in for_all and part not in IMPORTERS.get(library, ())
    }
