"""Compiles the Triton kernel for the GPUs named as arguments, and describes the binaries in JSON.

It makes the kernel's real calls and stops them short of the launch, so that Triton derives each
signature as it would on a GPU.
"""

import functools
import json
import re
import sys
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from guided.kernels.triton_kernel import _TritonKernel, define_program


class CompileOnly:
    def __init__(self, program):
        self.program = program
        self.variants = {}

    def __getitem__(self, grid):
        return functools.partial(self.compile, grid=grid)

    def compile(self, *arguments, **options):
        variant = self.program.warmup(*arguments, **options)
        self.variants[id(variant)] = variant


def describe_variants(name):
    nvidia = name.startswith("sm_")
    target = GPUTarget("cuda", int(name[3:]), 32) if nvidia else GPUTarget("hip", name, 64)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: target,
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
        )
    )
    program, block = define_program()
    compiler = CompileOnly(program)
    kernel = _TritonKernel(compiler, block)
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        # Sizes of 1, multiples of 16 and aligned addresses are what Triton likes to specialise on.
        for tokens, offset, rows in [(1, 0, None), (512, 0, [0]), (50_257, 1, [0, 2])]:
            logits = torch.zeros((3, offset + tokens), dtype=dtype)[:, offset:]
            kernel(logits, np.zeros((3, (tokens + 31) // 32), dtype=np.int32), rows)
    binary, assembly = ("cubin", "ptx") if nvidia else ("hsaco", "amdgcn")
    return [
        {
            "elf_machine": int.from_bytes(variant.asm[binary][0x12:0x14], "little"),
            "names_target": name in variant.asm[assembly],
            "loads": len(re.findall(r"ld\.global|(?:global|buffer)_load", variant.asm[assembly])),
            "stores": len(re.findall(r"st\.global|(?:global|buffer)_store", variant.asm[assembly])),
        }
        for variant in compiler.variants.values()
    ]


if __name__ == "__main__":
    print(json.dumps({name: describe_variants(name) for name in sys.argv[1:]}))
