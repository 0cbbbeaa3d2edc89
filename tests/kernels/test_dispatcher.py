"""The chain's rules, with stand-in kernels that fail in each way that a real one can."""

import logging
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import guided
from guided.kernels import chain, dispatcher, torch_kernel
from guided.kernels.candidates import AUTO, CHOICES, Candidate
from guided.kernels.chain import Chain
from guided.kernels.kernel import KernelUnavailable

CPU = torch.device("cpu")
BITMASK = np.array([[0b101]], dtype=np.int32)
MASKED = [[0, -math.inf, 0]]


class StandIn:
    def __init__(self):
        self.builds = self.launches = 0
        self.on_build = lambda: None
        self.launch = torch_kernel.apply

    def build(self):
        self.builds += 1
        self.on_build()
        return self

    def __call__(self, logits, bitmask, rows):
        self.launches += 1
        self.launch(logits, bitmask, rows)


def raising(error):
    def fail(*arguments):
        raise error

    return fail


def install(kernels, patience=60):
    candidates = [Candidate(name, kernel.build) for name, kernel in kernels.items()]
    dispatcher.chains[CPU] = Chain(CPU, candidates, patience)


def mask(logits=None, **options):
    logits = torch.zeros(1, 3) if logits is None else logits
    guided.apply_bitmask(logits, BITMASK, **options)
    return logits.tolist()


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.fixture(autouse=True)
def fresh_dispatcher(monkeypatch):
    monkeypatch.setattr(dispatcher, "chains", {})
    monkeypatch.delenv("GUIDED_KERNEL", raising=False)


@pytest.fixture
def kernels():
    kernels = {name: StandIn() for name in CHOICES[AUTO]}
    install(kernels)
    return kernels


def test_warm_up_builds_the_first_kernel_and_no_other(kernels):
    assert guided.warm_up("cpu") == "cuda-nvrtc"
    checks = kernels["cuda-nvrtc"].launches
    assert mask() == MASKED
    assert kernels["cuda-nvrtc"].launches == checks + 1
    assert [kernel.builds for kernel in kernels.values()] == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "error", [KernelUnavailable("no luck"), OSError("no luck"), SystemExit("no luck")], ids=repr
)
def test_a_failed_build_is_remembered_and_logged_once(kernels, caplog, error):
    kernels["cuda-nvrtc"].on_build = raising(error)
    assert mask() == mask() == MASKED
    assert [kernel.builds for kernel in kernels.values()] == [1, 1, 0, 0]
    [message] = warnings(caplog)
    assert "cuda-nvrtc" in message and "no luck" in message


def lets_nan_through(logits, bitmask, rows):
    bias = torch.zeros_like(logits)
    torch_kernel.apply(bias, bitmask, rows)
    logits[bias != 0] -= math.inf


WRONG_KERNELS = {
    "does nothing": lambda logits, bitmask, rows: None,
    "ignores rows": lambda logits, bitmask, rows: torch_kernel.apply(logits, bitmask, None),
    "spares the excess": lambda logits, bitmask, rows: torch_kernel.apply(
        logits[:, : 32 * bitmask.shape[1]], bitmask, rows
    ),
    "lets NaN through": lets_nan_through,
    "raises": raising(RuntimeError("no kernel image")),
}


@pytest.mark.parametrize("fault", WRONG_KERNELS)
def test_a_kernel_that_builds_must_also_pass_its_check(kernels, fault):
    kernels["cuda-nvrtc"].launch = WRONG_KERNELS[fault]
    assert guided.warm_up("cpu") == "cuda-toolkit"


def test_the_check_accepts_the_tensor_operations_that_serve_gpus(kernels):
    kernels["cuda-nvrtc"].launch = torch_kernel.apply_tensor_ops
    assert guided.warm_up("cpu") == "cuda-nvrtc"


def test_a_build_that_hangs_is_left_behind(kernels, caplog):
    release = threading.Event()
    for name in CHOICES[AUTO][:-1]:
        kernels[name].on_build = release.wait
    install(kernels, patience=0.01)
    try:
        assert mask() == MASKED
        assert guided.warm_up("cpu") == "torch"
        assert ["not ready within 0.01 s" in message for message in warnings(caplog)] == [True] * 3
    finally:
        release.set()


def test_a_launch_that_raises_later_is_finished_by_the_next_kernel(kernels, caplog):
    guided.warm_up("cpu")
    first = kernels["cuda-nvrtc"]
    first.launch, first.launches = raising(RuntimeError("launch failure")), 0
    assert mask() == mask() == MASKED
    assert first.launches == 1
    assert guided.warm_up("cpu") == "cuda-toolkit"
    assert len(warnings(caplog)) == 1


@pytest.mark.parametrize("warm", [False, True])
def test_the_last_kernel_outlives_a_passing_failure(kernels, warm):
    if warm:
        guided.warm_up("cpu", kernel="torch")
    kernels["torch"].launch = raising(MemoryError())
    with pytest.raises(guided.GuidedError, match="MemoryError"):
        mask(kernel="torch")
    kernels["torch"].launch = torch_kernel.apply
    assert mask(kernel="torch") == MASKED


def test_threads_share_one_build_and_one_warning_for_each_failure(kernels, caplog):
    kernels["cuda-nvrtc"].on_build = raising(OSError("no luck"))
    barrier = threading.Barrier(8, timeout=60)

    def mask_together(_):
        barrier.wait()
        return mask()

    def fail_together(*arguments):
        barrier.wait()
        raise RuntimeError("launch failure")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(mask_together, range(8))) == [MASKED] * 8
        kernels["cuda-toolkit"].launch = fail_together
        assert list(pool.map(mask_together, range(8))) == [MASKED] * 8
    assert [kernel.builds for kernel in kernels.values()] == [1, 1, 1, 0]
    assert len(warnings(caplog)) == 2


def test_the_argument_overrides_the_variable(kernels, monkeypatch):
    monkeypatch.setenv("GUIDED_KERNEL", "triton")
    assert guided.warm_up("cpu") == "triton"
    assert guided.warm_up("cpu", kernel="torch") == "torch"
    assert guided.warm_up("cpu", kernel="auto") == "cuda-nvrtc"


def test_a_forced_kernel_fails_with_every_reason_and_is_not_retried(kernels):
    kernels["cuda-nvrtc"].on_build = raising(KernelUnavailable("no NVRTC"))
    kernels["cuda-toolkit"].on_build = raising(KernelUnavailable("no ninja", "pip install ninja"))
    for _ in range(2):
        with pytest.raises(guided.GuidedError, match=r"forced.*no NVRTC.*pip install ninja"):
            mask(kernel="cuda")
    assert [kernel.builds for kernel in kernels.values()] == [1, 1, 0, 0]
    assert mask() == MASKED


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.zeros(1, 3, dtype=torch.float64), "float64"),
        (lambda: torch.zeros(1, 6)[:, ::2], "apart in memory"),
        (lambda: torch.zeros(1, 3, requires_grad=True) * 1, "require grad"),
        (lambda: np.zeros((1, 3)), "NumPy"),
    ],
)
def test_logits_that_only_the_torch_kernel_takes(kernels, make, cause):
    assert mask(make()) == MASKED
    with pytest.raises(guided.GuidedError, match=cause):
        mask(make(), kernel="triton")
    assert [kernel.builds for kernel in kernels.values()][:3] == [0, 0, 0]


def test_nothing_is_built_or_checked_during_a_graph_capture(kernels, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Chain, "_is_capturing", lambda self: True)
        logits, bitmask = torch.zeros(1, 3), torch.from_numpy(BITMASK).as_subclass(OnDevice)
        guided.apply_bitmask(logits, bitmask)
        assert logits.tolist() == MASKED
    assert [kernel.launches for kernel in kernels.values()] == [0, 0, 0, 1]
    assert guided.warm_up("cpu") == "cuda-nvrtc"


class OnDevice(torch.Tensor):
    is_cpu = False


def test_a_graph_capture_refuses_what_a_replay_would_not_read(kernels, monkeypatch):
    monkeypatch.setattr(Chain, "_is_capturing", lambda self: True)
    on_device = torch.from_numpy(BITMASK).as_subclass(OnDevice)
    for bitmask, rows in (BITMASK, None), (torch.from_numpy(BITMASK), None), (on_device, [0]):
        with pytest.raises(guided.GuidedError, match="keep the bitmask on the GPU"):
            guided.apply_bitmask(torch.zeros(1, 3), bitmask, rows)


def test_nothing_to_mask_launches_nothing(kernels):
    assert mask(rows=[]) == [[0, 0, 0]]
    assert mask(torch.zeros(1, 0)) == [[]]
    assert not any(kernel.builds for kernel in kernels.values())


def test_an_unknown_name_is_refused(monkeypatch):
    with pytest.raises(guided.GuidedError, match="kernel must be one of auto, cuda"):
        mask(kernel=["torch"])
    monkeypatch.setenv("GUIDED_KERNEL", "fastest")
    with pytest.raises(guided.GuidedError, match=r"GUIDED_KERNEL must be one of.*'fastest'"):
        mask()


def test_the_cpu_takes_the_torch_kernel_quietly_and_leaves_random_numbers_alone(caplog):
    state = torch.get_rng_state()
    assert guided.warm_up("cpu") == "torch"
    assert warnings(caplog) == []
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(guided.GuidedError, match="cpu is not an NVIDIA GPU"):
        mask(kernel="cuda")


def test_each_device_has_its_own_chain():
    guided.apply_bitmask(torch.zeros(1, 3, device="meta"), BITMASK)
    assert mask() == MASKED
    assert set(dispatcher.chains) == {torch.device("meta"), CPU}


def test_warm_up_names_what_it_cannot_use(monkeypatch):
    with pytest.raises(guided.GuidedError, match="cannot use the device 'cuda:99'"):
        guided.warm_up("cuda:99")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(guided.GuidedError, match="cannot use torch"):
        guided.warm_up()


FULL = [
    torch.OutOfMemoryError("Tried to allocate 2 MiB"),
    RuntimeError("Triton Error [CUDA]: out of memory"),
    KernelUnavailable("the CUDA driver's cuLaunchKernel failed with CUDA_ERROR_OUT_OF_MEMORY"),
    MemoryError(),
]


@pytest.mark.parametrize("error", FULL, ids=repr)
def test_a_launch_that_runs_out_of_memory_retires_nothing(kernels, caplog, error):
    first = kernels["cuda-nvrtc"]
    guided.warm_up(CPU)
    first.launch = raising(error)
    assert mask() == MASKED
    with pytest.raises(guided.GuidedError, match="cannot mask logits"):
        mask(kernel="cuda")
    first.launch, launches = torch_kernel.apply, first.launches
    assert mask() == MASKED and first.launches == launches + 1
    assert [kernel.builds for kernel in kernels.values()] == [1, 0, 0, 1]
    assert not warnings(caplog)


@pytest.mark.parametrize("error", FULL, ids=repr)
def test_a_build_that_runs_out_of_memory_is_tried_again_later(kernels, monkeypatch, error):
    first, now = kernels["cuda-nvrtc"], [0]
    monkeypatch.setattr(chain, "time", SimpleNamespace(monotonic=lambda: now[0]))
    first.on_build = raising(error)
    assert mask() == mask() == MASKED
    assert [kernel.builds for kernel in kernels.values()] == [1, 0, 0, 1]
    first.on_build, now[0] = lambda: None, chain.RETRY_SECONDS
    assert guided.warm_up(CPU) == "cuda-nvrtc"
