"""guided leaves vLLM alone until it is asked, and stops if vLLM is not as it expects."""

import importlib
import sys
from types import SimpleNamespace

import pytest
import vllm.plugins
import vllm.v1.structured_output as outputs
from vllm.config import StructuredOutputsConfig
from vllm.v1.structured_output import backend_types, backend_xgrammar

import guided
from guided.doctor.installation import check_vllm
from guided.vllm import backend, patch


def test_installing_guided_changes_nothing(monkeypatch):
    monkeypatch.setenv("VLLM_PLUGINS", "guided")
    plugins = vllm.plugins.load_plugins_by_group("vllm.general_plugins")
    plugins["guided"]()
    assert outputs.StructuredOutputManager.grammar_init.__module__.startswith("vllm.")
    assert backend_xgrammar.validate_xgrammar_grammar.__module__.startswith("vllm.")


def test_the_doctor_says_that_all_fits():
    finding = check_vllm()
    assert (finding.state, finding.detail[:6]) == ("ok", "0.36.0")


@pytest.mark.parametrize(
    ("owner", "name", "value", "cause"),
    [
        (backend_xgrammar, "validate_xgrammar_grammar", lambda a, b: None, r"takes \(a b\)"),
        (outputs.StructuredOutputManager, "grammar_init", None, "grammar_init is missing"),
        (backend_types.StructuredOutputGrammar, "__abstractmethods__", {"jump"}, "needs jump"),
    ],
)
def test_a_changed_vllm_is_refused_before_anything_is_replaced(
    monkeypatch, owner, name, value, cause
):
    if value is None:
        monkeypatch.delattr(owner, name)
    else:
        monkeypatch.setattr(owner, name, value)
    with pytest.raises(guided.GuidedError, match=f"does not fit this vLLM.*{cause}"):
        patch.install()
    assert outputs.StructuredOutputManager.__init__.__module__.startswith("vllm.")
    finding = check_vllm()
    assert finding.state == "warning" and "no backend" in finding.detail


def test_another_backend_is_not_overruled_in_silence():
    config = SimpleNamespace(structured_outputs_config=StructuredOutputsConfig(backend="guidance"))
    with pytest.raises(guided.GuidedError, match="set to 'guidance'"):
        backend.start(SimpleNamespace(vllm_config=config))


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("GUIDED_VLLM_BUDGET", "yes", "GUIDED_VLLM_BUDGET must be 1 or 0"),
        ("GUIDED_VLLM_PROPERTY_ORDER", "sorted", "GUIDED_VLLM_PROPERTY_ORDER must be one of"),
        ("VLLM_USE_RUST_FRONTEND", "1", "Rust front end"),
    ],
)
def test_a_bad_setting_stops_either_route_as_it_starts(monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    monkeypatch.delitem(sys.modules, "guided.vllm.processor", raising=False)
    for start in (patch.install, lambda: importlib.import_module("guided.vllm.processor")):
        with pytest.raises(guided.GuidedError, match=cause):
            start()
