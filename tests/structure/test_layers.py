"""Imports point one way, as docs/architecture.md lays out.

Those inside functions, under `TYPE_CHECKING` and by a module's name in a string count too.
"""

import ast
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from guided.fsm import language

ROOT = Path(__file__).parents[2]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in sorted((ROOT / "guided").rglob("*.py"))
}

# From the bottom up. A part may import only from the layers below its own.
LAYERS = {
    "guided": [
        {"errors"},
        {"packages"},
        {"limits", "pretrained", "kernels"},
        {"util", "text"},
        {"fsm"},
        {"constraint", "vocabulary"},
        {"regex", "compiler"},
        {"composition", "decoding"},
        {"schema"},
        {"grammar"},
        {"tags", "chat"},
        {"extraction", "serving"},
        {"jobs"},
        {"__init__"},
        {"hf", "vllm", "sglang", "llama_cpp", "mlx", "server", "remote"},
        {"doctor"},
        {"cli"},
        {"__main__"},
    ],
    "guided.fsm": [
        {"language"},
        {"scan"},
        {"mask", "gaps", "bitmask_view"},
        {"state"},
        {"dfa"},
        {"matcher"},
        {"budget", "draft"},
        {"index", "__init__"},
    ],
    "guided.schema": [
        {"pointers", "numerals"},
        {"refs", "algebra"},
        {"read", "json"},
        {"pydantic_types", "preparation"},
        {"load"},
        {"constraint"},
        {"arguments", "__init__"},
    ],
}
FRONT_ENDS = {"regex", "schema", "grammar", "constraint", "composition", "tags", "chat"}

# The only parts that may import each library. Any may import NumPy.
IMPORTERS = {
    "PIL": {"server"},
    "fastapi": {"server"},
    "filelock": {"cli"},
    "huggingface_hub": {"llama_cpp", "mlx"},
    "interegular": {"regex"},
    "lark": {"grammar"},
    "llama_cpp": {"llama_cpp"},
    "mlx": {"mlx"},
    "mlx_lm": {"mlx"},
    "openai": {"remote"},
    "sglang": {"sglang"},
    "pydantic": {"schema", "chat", "server"},
    "pydantic_core": {"schema", "chat"},
    "regex": {"regex"},
    "yaml": {"schema"},
    "starlette": {"server"},
    "torch": {"kernels", "pretrained", "hf", "vllm", "sglang", "cli"},
    "tqdm": {"jobs"},
    "typing_extensions": {"jobs"},
    "transformers": {"pretrained", "hf", "doctor"},
    "triton": {"kernels", "doctor"},
    "uvicorn": {"server"},
    "vllm": {"vllm", "cli"},
}


def names_in(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (each.value for each in node.args if isinstance(each, ast.Constant))


def module_of(name):
    """The file that an imported name comes from."""
    while not (found := {name, f"{name}.__init__"} & MODULES.keys()):
        name = name.rpartition(".")[0]
    return found.pop()


def part_of(module, package="guided"):
    is_inside = module.startswith(f"{package}.")
    return module.removeprefix(f"{package}.").split(".")[0] if is_inside else None


@pytest.fixture(scope="module")
def names():
    return {(module, name) for module, path in MODULES.items() for name in names_in(path)}


@pytest.fixture(scope="module")
def imports(names):
    """Each as (importer, imported). A `__main__` is a program, which stands above everything."""
    return {
        (module, module_of(name))
        for module, name in names
        if name.split(".")[0] == "guided" and not module.endswith("__main__")
    }


def test_there_is_no_circle(imports):
    graph = TopologicalSorter()
    for module, imported in imports:
        graph.add(module, imported)
    assert set(graph.static_order()) <= MODULES.keys()  # it raises `CycleError`, with the circle


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_down(package, imports):
    heights = {part: height for height, layer in enumerate(LAYERS[package]) for part in layer}
    assert {part_of(module, package) for module in MODULES} - {None} == heights.keys()
    assert not {
        (module, imported)
        for module, imported in imports
        if (part := part_of(module, package)) and (other := part_of(imported, package))
        if other != part and heights[other] >= heights[part]
    }


def test_front_ends_know_the_engine_only_by_its_contract(names):
    assert len(language.__all__) == 8
    assert not {
        (module, name)
        for module, name in names
        if part_of(module) in FRONT_ENDS and not name.startswith("guided.fsm.language.")
        if part_of(name) in {"fsm", "vocabulary", "compiler", "decoding", "kernels"}
    }


def test_the_engine_knows_no_kernel(imports):
    assert not {
        module
        for module, imported in imports
        if part_of(module) in {"fsm", "compiler", "vocabulary"} and part_of(imported) == "kernels"
    }


def test_each_library_stays_in_its_own_parts(names):
    for_all = {"guided", "numpy", *sys.stdlib_module_names}
    assert not {
        (module, library)
        for module, name in names
        if (library := name.split(".")[0]) not in for_all
        if part_of(module) not in IMPORTERS.get(library, ())
    }
