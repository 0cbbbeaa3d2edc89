"""The supervisor's child: takes the steps, and tells of each as a line of JSON."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from typing import Any

from guided.doctor.examination import examine
from guided.doctor.findings import Options


def main(options: dict[str, Any], fatal: dict[str, str]) -> None:
    with open(os.dup(1), "w", encoding="ascii") as channel:
        os.dup2(2, 1)  # Libraries print as they load.

        def send(*message: object) -> None:
            print("\n" + json.dumps({"doctor": message}), file=channel, flush=True)

        steps = examine(Options(**options), fatal, announce=lambda step: send("begin", step))
        for section, name, finding in steps:
            send("finding", section, name, asdict(finding))
        send("end")
