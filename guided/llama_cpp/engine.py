"""Makes an engine of a `Llama`, or of a GGUF file."""

from __future__ import annotations

import re
import weakref
from typing import Any

import llama_cpp

from guided.chat.prompts import Target
from guided.errors import GuidedError, brief, cannot_load, first_line
from guided.jobs.engine import Engine
from guided.llama_cpp.backend import Handle, LlamaBackend, check_open
from guided.llama_cpp.context import open_context
from guided.llama_cpp.files import find_file
from guided.llama_cpp.log import logged_errors
from guided.llama_cpp.threads import default_threads
from guided.llama_cpp.tokenizer import Tokenizer
from guided.vocabulary import Vocabulary

# llama.cpp takes the memory for a whole context at once: for this one, 1 GB in Llama 3 8B.
DEFAULT_CONTEXT = 8192
_GPU = re.compile(r"(?:gpu|cuda|mps|metal|vulkan)(?::(\d{1,2}))?")


class LlamaEngine(Engine):
    name = "llama.cpp"
    context_remedy = "raise the Llama's n_ctx"

    def __init__(self, llm: Any, handle: Handle, length: int) -> None:
        vocabulary = Vocabulary.from_tokenizer(llm)
        tokenizer = Tokenizer(llm, vocabulary)
        has_space = vocabulary.decode(tokenizer.encode("a", add_special_tokens=False)) == " a"
        target = Target(tokenizer, vocabulary, length - 1, keeps_first_space=has_space)
        super().__init__(LlamaBackend(llm, handle, length), target)


def wrap(llm: Any, tokenizer: None) -> Engine:
    if not isinstance(llm, llama_cpp.Llama):
        raise GuidedError(f"Model takes a llama_cpp.Llama, not {type(llm).__name__}")
    if tokenizer is not None:
        raise GuidedError("a Llama has its own tokenizer: pass Model(llama)")
    return _on_own_context(llm, usable_length(llm))


def usable_length(llm: Any) -> int:
    """Of the Llama's context, once it is seen to write text."""
    check_open(llm)
    model = llm.model
    if llama_cpp.llama_model_is_diffusion(model) or llama_cpp.llama_model_has_encoder(model):
        raise GuidedError("guided runs only decoders on llama.cpp, and this model is not one")
    if llama_cpp.llama_vocab_type(llm._model.vocab) == llama_cpp.LLAMA_VOCAB_TYPE_NONE:
        raise GuidedError("the model has no tokenizer")
    is_pooled = llama_cpp.llama_pooling_type(llm.ctx) != llama_cpp.LLAMA_POOLING_TYPE_NONE
    if is_pooled or not (llm._ctx.memory and llama_cpp.llama_get_causal_attn(llm.ctx)):
        raise GuidedError("it is an embedding model, which cannot write text")
    # Past the end of a table of learnt positions, llama.cpp would abort the process.
    if llama_cpp.llama_model_rope_type(model) == llama_cpp.LLAMA_ROPE_TYPE_NONE:
        return int(min(llm.n_ctx(), llama_cpp.llama_model_n_ctx_train(model)))
    return int(llm.n_ctx())


def _on_own_context(llm: Any, length: int) -> Engine:
    """It is freed with the engine, or before the Llama's weights, whichever comes first."""
    handle = Handle(open_context(llm, length))
    llm._stack.callback(handle.free)
    engine = LlamaEngine(llm, handle, length)
    weakref.finalize(engine.loop.backend, handle.free)
    return engine


def load(
    source: str,
    device: str | None = None,
    context: int | None = None,
    threads: int | None = None,
    dtype: object = None,
) -> Engine:
    if dtype is not None:
        raise GuidedError(
            "a GGUF file fixes its dtype: leave dtype out, and load a file that has the "
            "quantisation that you want"
        )
    for name, value, most in ("context", context, 2**24), ("threads", threads, 512):
        if value is not None and (type(value) is not int or not 1 <= value <= most):
            raise GuidedError(f"{name} must be a whole number from 1 to {most}, not {brief(value)}")
    threads = threads or default_threads()
    llm = _open(source, n_threads=threads, n_threads_batch=threads, **_placement(device))
    try:
        usable_length(llm)
        trained = llama_cpp.llama_model_n_ctx_train(llm.model)
        if context is not None and context > trained:
            raise GuidedError(f"it was trained on {trained:,} tokens, so context cannot be more")
        llm._ctx.close()  # Nobody else has this Llama, and its buffers are large.
        if llama_cpp.llama_model_ftype(llm.model) == llama_cpp.LLAMA_FTYPE_ALL_F32:
            llm.context_params.type_k = llm.context_params.type_v = llama_cpp.GGML_TYPE_F32
        engine = _on_own_context(llm, length := context or min(trained, DEFAULT_CONTEXT))
    except GuidedError as error:
        llm.close()
        raise cannot_load(source, str(error)) from None
    more = f"load it with a larger context, of up to {trained}"
    engine.context_remedy = more if length < trained else Engine.context_remedy
    return engine


def _placement(device: object) -> dict[str, Any]:
    """The arguments of `Llama` for a device."""
    has_gpu = llama_cpp.llama_supports_gpu_offload()
    if (name := "gpu" if device is None else str(device)) == "cpu" or (
        device is None and not has_gpu
    ):
        return {"n_gpu_layers": 0, "offload_kqv": False, "op_offload": False}
    if not (gpu := _GPU.fullmatch(name)):
        raise GuidedError(f"device must be cpu, or a GPU such as cuda:1, not {brief(device)}")
    if not has_gpu:
        raise GuidedError(
            f"cannot use the device {name!r}: llama-cpp-python finds no GPU. To build it for one, "
            "reinstall it with a setting such as CMAKE_ARGS=-DGGML_CUDA=on"
        )
    one = {"main_gpu": int(gpu[1] or 0), "split_mode": llama_cpp.LLAMA_SPLIT_MODE_NONE}
    return {"n_gpu_layers": -1, **(one if gpu[1] else {})}


def _open(source: str, **settings: Any) -> Any:
    path = find_file(source)
    with logged_errors() as errors:
        try:
            return llama_cpp.Llama(path, verbose=False, **settings)
        except Exception as error:  # It compiles the chat template too, which may raise anything.
            cause = errors[0] if errors else first_line(error)
            if type(error).__module__.startswith("jinja2"):
                cause = f"its chat template is not valid Jinja ({cause})"
            elif re.search("file bounds|failed to read|end of file", " ".join(errors)):
                cause = f"the file is cut short or damaged, so download it again ({cause})"
            elif "key not found" in cause:
                cause = f"it is not a whole model, and may be a LoRA adapter ({cause})"
            raise cannot_load(source, cause) from error
