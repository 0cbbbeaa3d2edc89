"""Tries every kernel, through the same chain that requests use."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys

from guided.doctor.findings import Finding
from guided.doctor.rehearsal import rehearse
from guided.errors import GuidedError
from guided.kernels import dispatcher
from guided.kernels.candidates import (
    AUTO,
    CHOICES,
    NVRTC,
    TOOLKIT,
    TRITON,
    Candidate,
    candidates_for,
    read_choice,
)
from guided.kernels.chain import Chain
from guided.kernels.kernel import KernelUnavailable, patience


class KernelTrials:
    """Checks kernels in the order of the chain, so the first that may be chosen is."""

    def __init__(self, device: str | None) -> None:
        self._device = device
        self.chosen: str | None = None

    @functools.cached_property
    def chain(self) -> Chain:
        device = dispatcher.resolve_device(self._device)
        candidates = [_rehearsed(each) for each in candidates_for(device)]
        chain = dispatcher.chains[device] = Chain(device, candidates, patience())
        return chain

    def check(self, name: str) -> Finding:
        if sys.modules.get("torch") is None:
            if name in (NVRTC, TOOLKIT):
                _mention_build(name)
            raise KernelUnavailable("it needs torch, which does not import")
        outcome = self.chain.load(name)
        if isinstance(outcome, KernelUnavailable):
            raise outcome
        detail = f"passed a checked launch on {self.chain.device}"
        if self.chosen is None and self._may_be_chosen(name):
            self.chosen = name
            return Finding("chosen", detail)
        return Finding("works", detail)

    def _may_be_chosen(self, name: str) -> bool:
        try:
            choice = read_choice(None)
        except GuidedError:  # Reported among the settings.
            return False
        if choice == AUTO:
            return self.chain.candidates[name].suits_device
        return name in CHOICES[choice]


def _rehearsed(candidate: Candidate) -> Candidate:
    interpreted = candidate.name == TRITON and os.environ.get("TRITON_INTERPRET") == "1"
    if candidate.suits_device or interpreted:
        return candidate
    return dataclasses.replace(candidate, build=functools.partial(rehearse, candidate.name))


def _mention_build(name: str) -> None:
    try:
        rehearse(name)
    except KernelUnavailable as error:
        reason = f"it needs torch, which does not import; apart from that, {error.reason}"
        raise KernelUnavailable(reason, error.fix) from None
