"""What users install is what CI runs."""

import configparser
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from guided.packages import install_line

ROOT = Path(__file__).parents[2]
ENVIRONMENTS = [
    ROOT / "constraints.txt",
    ROOT / "tests" / "vllm_engine" / "requirements.txt",
    *sorted((ROOT / "tests" / "engines" / "requirements").glob("*.txt")),
]
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg", "utf-8")
ALWAYS = SETUP["options"]["install_requires"]
EXTRAS = (
    *("torch", "transformers", "llama-cpp", "mlx", "server", "remote", "sglang", "yaml"),
    "triton",
)
# SGLang's own pin, in an environment where guided is only the server's backend.
UNUSED = {("openai", "2.8.0")}


def requirements(text):
    return [Requirement(line) for line in text.splitlines() if line and not line.startswith("#")]


def pins(path):
    listed = requirements(path.read_text("utf-8"))
    return {(canonicalize_name(r.name), pin.version) for r in listed for pin in r.specifier}


@pytest.mark.parametrize("extra", [None, *EXTRAS])
def test_each_floor_is_pinned_somewhere(extra):
    pinned = set().union(*map(pins, ENVIRONMENTS)) - UNUSED
    for wanted in requirements(SETUP["options.extras_require"][extra] if extra else ALWAYS):
        (floor,) = [each.version for each in wanted.specifier if each.operator == ">="]
        versions = [version for name, version in pinned if name == canonicalize_name(wanted.name)]
        assert any(Requirement(f"a=={floor}").specifier.filter(versions)), wanted
        assert all(map(wanted.specifier.contains, versions)), wanted


@pytest.mark.parametrize("path", ENVIRONMENTS, ids=lambda path: path.stem)
def test_each_environment_has_what_guided_needs(path):
    assert {each.name for each in requirements(ALWAYS)} <= {name for name, _ in pins(path)}


def test_pip_is_given_the_clone_unless_it_knows_the_name(tmp_path, monkeypatch):
    built, installed = tmp_path / "a.egg-info", tmp_path / "a.dist-info"
    for file in built / "PKG-INFO", installed / "METADATA":
        file.parent.mkdir()
        file.write_text("Name: guided-decoding\n")
    found = [metadata.Distribution.at(built)]
    monkeypatch.setattr(metadata, "distributions", lambda name: found)
    assert install_line("yaml") == f'pip install -e "{ROOT}[yaml]"'
    found.append(metadata.Distribution.at(installed))
    assert install_line("yaml") == 'pip install "guided-decoding[yaml]"'
