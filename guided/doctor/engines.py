"""Whether each engine is installed, and still has what its integration counts on."""

from __future__ import annotations

from importlib import metadata
from typing import NamedTuple

from guided.doctor.findings import Finding
from guided.doctor.installation import check_package
from guided.packages import differences

_BATCHING = "transformers.generation.continuous_batching"
_GRAMMARS = "sglang.srt.constrained"


class Engine(NamedTuple):
    package: str
    extra: str | None
    adapter: str | None
    needs: dict[str, str]
    entry_points: str | None = None  # the group in which it looks for guided


ENGINES = {
    "continuous_batching": Engine(
        "transformers",
        "transformers",
        "guided.hf",
        {
            f"{_BATCHING}.cb_logits_processors:ContinuousBatchingLogitsProcessor": "",
            f"{_BATCHING}:ContinuousBatchingManager.add_request": "logit_processor_kwargs",
            f"{_BATCHING}:ContinuousBatchingManager.stop": "hard_stop",
            "transformers:ContinuousBatchingConfig": "use_async_batching use_cuda_graph",
        },
    ),
    "sglang": Engine(
        "sglang",
        "sglang",
        "guided.sglang.backend",
        {
            "sglang.srt.server_args:add_grammar_backend_choices": "",
            f"{_GRAMMARS}.base_grammar_backend:register_grammar_backend": "name init_func",
            f"{_GRAMMARS}.base_grammar_backend:BaseGrammarObject.fill_vocab_mask": "vocab_mask idx",
            f"{_GRAMMARS}.reasoner_grammar_backend:ReasonerGrammarBackend": "reasoning_parser",
            "sglang.srt.managers.req:Req.update_finish_state": "",
        },
        "sglang.srt.plugins",
    ),
    "llama_cpp": Engine(
        "llama_cpp",
        "llama-cpp",
        "guided.llama_cpp",
        {
            "llama_cpp:Llama._init_sampler": "temp",
            "llama_cpp:llama_memory_seq_cp": "",
            "llama_cpp:llama_model_ftype": "",
            "llama_cpp:llama_token_to_piece": "",
            "llama_cpp:llama_vocab_get_attr": "",
            "llama_cpp:llama_vocab_is_eog": "",
        },
    ),
    "mlx_lm": Engine(
        "mlx_lm",
        "mlx",
        "guided.mlx",
        {
            "mlx_lm.generate:generate_step": "logits_processors",
            "mlx_lm.generate:BatchGenerator.insert": "logits_processors",
        },
    ),
    "lmdeploy": Engine(
        "lmdeploy",
        None,
        None,
        {
            "lmdeploy:GenerationConfig": "logits_processors",
            "lmdeploy.pytorch.engine.logits_process:_apply_custom_logits_processors": "all_ids",
        },
    ),
}


def check_engine(name: str) -> Finding:
    engine = ENGINES[name]
    installed = check_package(engine.package, engine.adapter, engine.extra)
    if installed.state != "ok":
        return installed
    problems = list(differences(engine.needs))
    if engine.entry_points and not metadata.entry_points(group=engine.entry_points, name="guided"):
        problems.append("it cannot find guided's plugin, so install guided with pip")
    if problems:
        return Finding("unavailable", f"{installed.detail} differs: {'; '.join(problems)}")
    return Finding("ok", f"{installed.detail} fits")
