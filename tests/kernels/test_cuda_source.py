"""mask.cu as host C++ under the sanitizers, where a stray or misaligned access is fatal."""

import contextlib
import ctypes
import struct
import subprocess

import pytest
import torch

from gpu_cases import DTYPES, Case, cases
from guided.kernels.cuda.launch import CHUNKS_PER_THREAD, THREADS_PER_BLOCK, plan_launch
from guided.kernels.upload import upload
from host_builds import compile_for_host


class SanitizerReport(Exception):
    pass


def bytes_spanned(tensor):
    if tensor is None:
        return b""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return ctypes.string_at(tensor.data_ptr(), (last + 1) * tensor.element_size())


class SanitizedKernel:
    """The real launch plan, carried out by native/sanitized.cpp."""

    def __init__(self, program):
        self.program = program
        self.process = None

    def __call__(self, logits, bitmask, rows):
        self.launch(logits, upload(logits, bitmask, rows))

    def launch(self, logits, masks, **wrong_fields):
        entry_point, grid, job = plan_launch(logits, masks)
        job = bytes(job._replace(**wrong_fields))
        buffers = [bytes_spanned(tensor) for tensor in (logits, masks.words, masks.rows)]
        row_bytes = [size * logits.element_size() for size in (logits.stride(0), logits.shape[1])]
        sizes = (*grid, THREADS_PER_BLOCK, *row_bytes, *map(len, buffers))
        if self.process is None:
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            # The leak check needs ptrace, which containers often forbid.
            self.process = subprocess.Popen(
                [self.program], env={"ASAN_OPTIONS": "detect_leaks=0"}, **pipes
            )
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(struct.pack("16s8q", entry_point.encode(), *sizes))
            self.process.stdin.write(job + b"".join(buffers))
            self.process.stdin.flush()
        reply = self.process.stdout.read(len(buffers[0]))
        if len(reply) != len(buffers[0]):
            raise SanitizerReport(self.stop())
        ctypes.memmove(logits.data_ptr(), reply, len(reply))

    def stop(self):
        process, self.process = self.process, None
        return "" if process is None else process.communicate(timeout=30)[1].decode()


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    options = ("-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    product = tmp_path_factory.mktemp("sanitized") / "kernel"
    kernel = SanitizedKernel(compile_for_host("sanitized.cpp", product, *options))
    yield kernel
    assert kernel.stop() == ""


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_source_equals_the_reference(kernel, dtype):
    for case in cases(dtype, 100):
        case.check(kernel)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_every_alignment_of_a_row_that_ends_near_the_end_of_a_block(kernel, dtype):
    chunk = 16 // dtype.itemsize
    block = chunk * CHUNKS_PER_THREAD * THREADS_PER_BLOCK
    for offset in range(chunk):
        for tokens in range(block - chunk, block + 2):
            Case(dtype, 1, tokens, block // 32, offset=offset, density=0).check(kernel)
            Case(dtype, 1, block + tokens, block // 16, offset=offset).check(kernel)


@pytest.mark.parametrize("wrong", [{"tokens": 65}, {"mask_words": 2}], ids=str)
def test_the_sanitizer_sees_an_access_just_out_of_bounds(kernel, wrong):
    logits = torch.zeros(1, 64)
    masks = upload(logits, torch.zeros((1, 1), dtype=torch.int32), None)
    with pytest.raises(SanitizerReport, match="AddressSanitizer"):
        kernel.launch(logits, masks, **wrong)
