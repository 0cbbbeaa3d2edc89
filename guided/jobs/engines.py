"""Finds the engine for a source, or for a model that is loaded already.

Each integration has a module with `wrap(model, tokenizer)` and `load(source, **options)`, which
give an `Engine`. Only the one that is needed is imported.
"""

from __future__ import annotations

import importlib
import inspect
import os
import platform
import re
from collections.abc import Mapping
from importlib import util
from pathlib import Path
from typing import Any

from guided.chat.prompts import Target
from guided.decoding.backend import Backend
from guided.decoding.indexes import vocabulary_for
from guided.errors import GuidedError, brief
from guided.jobs.engine import Engine
from guided.jobs.settings import check_names

_MODULES = {
    "transformers": "guided.hf.engine",
    "llama.cpp": "guided.llama_cpp.engine",
    "mlx": "guided.mlx.engine",
    "remote": "guided.remote.engine",
}
# What other libraries call the options.
_FIXES = {
    "use device": "device_map n_gpu_layers",
    "use dtype": "torch_dtype",
    "use context": "n_ctx num_ctx max_model_len",
    "use threads": "n_threads",
    "use model": "model_name",
    "use api_key": "key",
    "use max_retries": "retries",
}
_FOR_THE_ENGINE = (
    "trust_remote_code revision token quantization_config attn_implementation "
    "adapter_path lora_path"
)
# By the package of a model's class, or of one of its bases.
_BY_PACKAGE = {"torch": "transformers", "llama_cpp": "llama.cpp", "mlx": "mlx"}


def engine_of(model: Any, tokenizer: Any) -> Engine:
    if isinstance(model, Engine):
        return model
    if isinstance(model, (str, os.PathLike)):
        raise GuidedError(f"Model takes a model that is loaded: call guided.load({brief(model)})")
    packages = [each.__module__.partition(".")[0] for each in type(model).__mro__]
    name = next((_BY_PACKAGE[each] for each in packages if each in _BY_PACKAGE), None)
    if name is None and not isinstance(model, Backend):
        raise GuidedError(
            "Model takes a model of transformers or MLX, a llama_cpp.Llama or a guided.Backend, "
            f"not {type(model).__name__}"
        )
    if tokenizer is None and name != "llama.cpp":
        raise GuidedError("this model needs its tokenizer: pass Model(model, tokenizer)")
    if name is None:
        context = model.context
        vocabulary = vocabulary_for(tokenizer, model.width)
        return Engine(model, Target(tokenizer, vocabulary, context and context - 1))
    engine: Engine = importlib.import_module(_MODULES[name]).wrap(model, tokenizer)
    return engine


def load_engine(source: object, name: str | None, options: Mapping[str, Any]) -> Engine:
    if not isinstance(source, (str, os.PathLike)) or not source:
        raise GuidedError(
            f"load takes a Hub name, a folder, a GGUF file or a URL, not {brief(source)}: "
            "for a model that is loaded already, use guided.Model"
        )
    source = os.path.expanduser(source)
    if re.match(r"https?://(www\.)?(huggingface|hf)\.co(/|$)", source):
        raise GuidedError("for a model on the Hub, pass owner/name, and not the URL of its page")
    if name is not None and is_url(source) != (name == "remote"):
        raise GuidedError(
            f"a server's URL, and only that, has the engine remote, not {brief(name)}"
        )
    name = "llama.cpp" if name in ("llama-cpp", "llama_cpp") else name
    if name not in (None, *_MODULES):
        raise GuidedError(f"engine must be one of {', '.join(_MODULES)}, not {brief(name)}")
    name = name or pick_engine(source)
    load = importlib.import_module(_MODULES[name]).load
    names = list(inspect.signature(load).parameters)[1:]
    fixes = {fix: others for fix, others in _FIXES.items() if fix.removeprefix("use ") in names}
    if name != "remote":
        fixes["load the model yourself, and pass it to guided.Model"] = _FOR_THE_ENGINE
    check_names(f"load, with {name},", options, names, fixes)
    engine: Engine = load(
        source, **{k: v for k, v in options.items() if v != "auto" or k == "model"}
    )
    return engine


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def pick_engine(source: str) -> str:
    if is_url(source):
        return "remote"
    path = Path(source)
    if os.path.isdir(path):
        if not (path / "config.json").exists() and any(path.glob("*.gguf")):
            return "llama.cpp"
    elif os.path.isfile(path) or "gguf" in source.lower():
        return "llama.cpp"
    is_apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    is_for_mlx = is_apple or "mlx" in source.lower() or not util.find_spec("torch")
    return "mlx" if is_for_mlx and util.find_spec("mlx_lm") else "transformers"
