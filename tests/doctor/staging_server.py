"""Runs each broken environment in a process of its own, forked so that torch loads only once.

Reads a line of JSON (environment variables), and answers with one (what happened under them).
"""

import json
import logging
import os
import sys
import traceback
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

import guided
from guided.doctor.examination import examine
from guided.doctor.findings import Options
from guided.doctor.kernels import KernelTrials
from guided.kernels import dispatcher, probe
from guided.kernels.candidates import Candidate
from guided.kernels.chain import Chain


def serve_two_requests():
    """Walk the whole chain, as on a GPU: each kernel is really built, as far as it goes here."""
    rehearsed = KernelTrials("cpu").chain
    candidates = [Candidate(each.name, each.build) for each in rehearsed.candidates.values()]
    dispatcher.chains[rehearsed.device] = Chain(rehearsed.device, candidates, patience=120)
    records = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = records.append
    logging.getLogger("guided").addHandler(handler)
    calls = []
    for word in (0b0101, 0b1010):
        logits = torch.tensor([[1.0, 2, 3, 4]])
        guided.apply_bitmask(logits, np.array([[word]], dtype=np.int32))
        calls.append({"logits": logits[0].tolist(), "logged": [r.getMessage() for r in records]})
        records.clear()
    return calls


def see_the_doctor():
    steps = examine(Options("cpu", integrations=False), {}, announce=lambda step: None)
    return {f"{section}/{name}": asdict(finding) for section, name, finding in steps}


def main():
    torch.set_num_threads(1)
    for line in sys.stdin:
        request = json.loads(line)
        if pid := os.fork():
            if status := os.waitpid(pid, 0)[1]:
                print(json.dumps({"crash": status}), flush=True)
            continue
        try:
            os.environ.clear()
            os.environ.update(request["environment"])
            sys.path[:0] = request["path"]
            # The two places where the probe looks whatever the environment says.
            probe._DEFAULT_CUDA_HOME = Path(os.devnull)
            probe.sysconfig = SimpleNamespace(get_path=lambda name: os.devnull)
            action = {"requests": serve_two_requests, "doctor": see_the_doctor}[request["action"]]
            answer = {"result": action()}
        except BaseException:
            answer = {"crash": traceback.format_exc()}
        print(json.dumps(answer), flush=True)
        os._exit(0)


if __name__ == "__main__":
    main()
