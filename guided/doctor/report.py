"""Words the findings, and says which of them fail the check."""

from __future__ import annotations

import json
from dataclasses import asdict

from guided.doctor.findings import ABSENT, Findings
from guided.kernels.candidates import AUTO, CHOICES

_TITLES = {
    "found": "Found",
    "kernels": "Kernels, in order of preference",
    "self_test": "Self-test",
    "integrations": "Integrations",
    "model": "Model",
}


def find_problems(findings: Findings, required: str | None) -> list[str]:
    """Return the reasons to exit with a failure."""
    states = {findings["kernels"][name].state for name in CHOICES[required or AUTO]}
    problems = []
    # The kernels are for torch's tensors. llama.cpp and MLX need none.
    torch = findings.get("found", {}).get("torch")
    is_needed = required or torch is None or torch.detail != ABSENT
    if is_needed and not states & {"chosen", "works"}:
        problems.append(f"the {required} kernel does not work" if required else "no kernel works")
    for section, named in findings.items():
        if failed := [name for name, finding in named.items() if finding.state == "failed"]:
            problems.append(f"{_TITLES[section].lower()} failed: {', '.join(failed)}")
    return problems


def as_json(findings: Findings, problems: list[str]) -> str:
    chosen = [name for name, finding in findings["kernels"].items() if finding.state == "chosen"]
    report: dict[str, object] = {
        "ok": not problems,
        "problems": problems,
        "chosen": chosen[0] if chosen else None,
    }
    for section, named in findings.items():
        report[section] = {name: asdict(finding) for name, finding in named.items()}
    return json.dumps(report, indent=2)


def as_text(findings: Findings) -> str:
    paragraphs = []
    for section, named in findings.items():
        lines = [_TITLES[section]]
        for name, finding in named.items():
            detail = " ".join(finding.detail.splitlines())
            lines.append(f"  {name.replace('_', ' '):21}{finding.state:13}{detail}")
            if finding.fix is not None:
                lines.append(f"{'':36}fix: {finding.fix}")
        paragraphs.append("\n".join(lines))
    # A path need not be valid UTF-8.
    return "\n\n".join(paragraphs).encode(errors="backslashreplace").decode()
