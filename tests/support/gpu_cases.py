"""Inputs for the GPU kernels, and the plain reference that their results must equal."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
import torch

DTYPES = [torch.float16, torch.bfloat16, torch.float32]

BITMASK_FORMS = {
    "array": lambda words: words,
    "tensor": torch.from_numpy,
    "read-only": lambda words: np.broadcast_to(words, words.shape),
    "reversed": lambda words: words[::-1, ::-1].copy()[::-1, ::-1],
    "transposed tensor": lambda words: torch.from_numpy(words.T.copy()).T,
    "padded tensor": lambda words: torch.from_numpy(np.tile(words, 2))[:, : words.shape[1]],
}


@dataclass(frozen=True)
class Case:
    dtype: torch.dtype
    height: int
    tokens: int
    words: int
    rows: list[int] | None = None
    spare_masks: int = 0
    offset: int = 0  # Elements before the first row, which decide its alignment.
    gap: int = 0  # Elements between rows.
    density: float = 0.5
    form: str = "array"
    seed: int = 0

    def check(self, kernel, device="cpu", mask_device=None):
        """Run `kernel`, and compare every bit of the logits and of the memory around them."""
        random = np.random.default_rng(self.seed)
        allowed = random.random((self.height + self.spare_masks, 32 * self.words)) < self.density
        words = np.packbits(allowed, axis=1, bitorder="little").view("<i4")
        bitmask = BITMASK_FORMS[self.form](words)
        if mask_device is not None:
            bitmask = (bitmask if torch.is_tensor(bitmask) else torch.tensor(words)).to(mask_device)

        expected = self._random_memory(random)
        memory = expected.to(device, copy=True)
        kernel(self._logits_in(memory), bitmask, self.rows)

        banned = np.ones((len(allowed), max(self.tokens, allowed.shape[1])), dtype=bool)
        banned[:, : allowed.shape[1]] = ~allowed
        rows = list(range(self.height)) if self.rows is None else self.rows
        row_numbers, tokens = np.nonzero(banned[rows, : self.tokens])
        self._logits_in(expected)[np.array(rows)[row_numbers], tokens] = -math.inf
        assert torch.equal(memory.cpu().view(torch.uint8), expected.view(torch.uint8)), self

    def _random_memory(self, random):
        # Random bits hold NaNs with every kind of payload, but hardly ever an infinity.
        size = self.offset + self.height * (self.tokens + self.gap) + 16
        raw = bytearray(random.bytes(size * self.dtype.itemsize))
        memory = torch.frombuffer(raw, dtype=self.dtype).clone()
        for value in (math.inf, math.nan, -0.0):
            memory[random.integers(size, size=size // 16)] = value
        return memory

    def _logits_in(self, memory):
        shape, strides = (self.height, self.tokens), (self.tokens + self.gap, 1)
        return memory.as_strided(shape, strides, self.offset)


def cases(dtype, count):
    """Seeded, and drawn without Hypothesis, which a machine with a GPU need not have."""
    random = Random(str(dtype))
    for seed in range(count):
        height = random.randint(1, 4)
        # Mistakes in a grid show where a row ends close to the end of a block.
        near_block_end = random.choice([1024, 2048, 4096, 8192]) + random.randint(-9, 9)
        tokens = random.choice([random.randint(1, 9), random.randint(1, 140), near_block_end])
        exact = (tokens + 31) // 32
        rows = random.choice(
            [None, sorted(random.sample(range(height), random.randint(1, height)))]
        )
        yield Case(
            dtype=dtype,
            height=height,
            tokens=tokens,
            words=random.choice([exact, random.randint(1, exact + 2)]),
            rows=rows,
            spare_masks=0 if rows is None else random.randint(0, 2),
            offset=random.randint(0, 8),
            gap=random.choice([0, 1, 3, 8, tokens]),
            density=random.choice([0.5, 0.0, 0.03, 0.8, 0.97, 1.0]),
            form=random.choice(sorted(BITMASK_FORMS)),
            seed=seed,
        )


def check_offsets_beyond_32_bits(kernel, folder):
    """Mask a row that starts 2**31 elements in. The file is sparse, so it takes no space."""
    memory = np.memmap(folder / "logits", dtype=np.float16, mode="w+", shape=2**31 + 2)
    logits = torch.from_numpy(memory).as_strided((3, 2), (2**30, 1))
    kernel(logits, np.array([[3], [2], [1]], dtype=np.int32), None)
    (folder / "logits").unlink()
    assert logits.tolist() == [[0, 0], [-math.inf, 0], [0, -math.inf]]
