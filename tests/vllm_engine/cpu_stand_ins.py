"""A vLLM plugin that lets the official wheel, which has no CPU kernels, run without a GPU.

Only kernels are replaced. The scheduler, the runner, the sampler and the server are vLLM's own.
"""

import os

import torch


def register():
    from vllm.v1.attention.backends.cpu_attn import ops

    ops.cpu_attn_reshape_and_cache = write_cache
    ops.cpu_attention_with_kv_cache = attend
    ops.cpu_attn_get_scheduler_metadata = lambda *_, **__: torch.empty(0)
    torch.ops._C.init_cpu_memory_env = lambda *_: None
    cast_interpreted_masks()
    patch_once_a_launch()
    sample_with_torch()
    if os.environ.get("STAND_INS_ASYNC") == "1":
        schedule_as_on_a_gpu()


def write_cache(key, value, key_cache, value_cache, slot_mapping, *_, **__):
    tokens = torch.nonzero(slot_mapping >= 0).flatten()
    slots, block_size = slot_mapping[tokens], key_cache.shape[2]
    for cache, new in (key_cache, key), (value_cache, value):
        cache[slots // block_size, :, slots % block_size] = new[tokens]


def attend(query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, **others):
    bounds = query_start_loc.tolist()
    for request, length in enumerate(seq_lens.tolist()):
        new = slice(bounds[request], bounds[request + 1])
        if count := new.stop - new.start:
            blocks = others["block_table"][request]
            output[new] = torch.nn.functional.scaled_dot_product_attention(
                query[new].transpose(0, 1),
                read_cache(key_cache, blocks, length),
                read_cache(value_cache, blocks, length),
                attn_mask=torch.ones(count, length, dtype=torch.bool).tril(length - count),
                scale=scale,
                enable_gqa=True,
            ).transpose(0, 1)


def read_cache(cache, blocks, length):
    """As `[heads, length, head size]`."""
    places, block_size = torch.arange(length), cache.shape[2]
    return cache[blocks[places // block_size].long(), :, places % block_size].transpose(0, 1)


def cast_interpreted_masks():
    """Triton's interpreter types a comparison of scalars as int, and then refuses it as a mask."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    def cast_argument(name, place):
        method = getattr(InterpreterBuilder, name)

        def with_cast(builder, *arguments):
            mask = TensorHandle(arguments[place].data.astype(bool), tl.int1)
            return method(builder, *arguments[:place], mask, *arguments[place + 1 :])

        setattr(InterpreterBuilder, name, with_cast)

    cast_argument("create_masked_load", 1)
    cast_argument("create_masked_store", 2)


def patch_once_a_launch():
    """The interpreter patches Triton anew for each call within a kernel, which is slow."""
    from triton.runtime.interpreter import GridExecutor, InterpretedFunction

    launch, call = GridExecutor.__call__, InterpretedFunction.__call__
    patched_modules = set()

    def launch_afresh(executor, *arguments, **keywords):
        patched_modules.clear()
        return launch(executor, *arguments, **keywords)

    def call_directly(function, *arguments, **keywords):
        if function.fn.__module__ in patched_modules:
            return function.rewrite()(*arguments, **keywords)
        patched_modules.add(function.fn.__module__)
        return call(function, *arguments, **keywords)

    GridExecutor.__call__, InterpretedFunction.__call__ = launch_afresh, call_directly


def sample_with_torch():
    """The interpreter cannot run the top-k kernel, for which vLLM has a version in torch."""
    import vllm.v1.worker.cpu.shm  # noqa: F401  (it must come first)
    from vllm.v1.sample.ops import topk_topp_sampler

    topk_topp_sampler.HAS_TRITON = False
    topk_topp_sampler.apply_top_k_top_p_cpu = topk_topp_sampler.apply_top_k_top_p_pytorch


def schedule_as_on_a_gpu():
    """The CPU platform turns off asynchronous scheduling, which is the default elsewhere."""
    from vllm.platforms.cpu import CpuPlatform

    update = CpuPlatform.check_and_update_config

    def update_and_restore(config):
        update(config)
        config.scheduler_config.async_scheduling = True

    CpuPlatform.check_and_update_config = staticmethod(update_and_restore)
