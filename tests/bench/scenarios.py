"""What is measured, from which state, and the check that follows every run."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from formats import write
from process import Command, run, wall_ms
from servers import new_registry
from tools import QUIET, Tool

Meter = Callable[[Command, Path, dict[str, str]], float]

SCENARIOS = {  # name: (command, state removed before each run)
    "cold": ("install", ["cache", "lock", "target"]),
    "cold+lock": ("locked", ["cache", "target"]),
    "warm+lock": ("locked", ["target"]),
    "no-op": ("install", []),
    "resolve-only": ("resolve", ["cache", "lock", "target"]),
}


class Sandbox:
    """One tool with its own home, cache and project."""

    def __init__(self, tool: Tool, home: Path, closure: list[str]) -> None:
        self.tool, self.home, self.closure, self.project = tool, home, set(closure), home / "project"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), **QUIET, **tool.env}
        self.state = {"cache": home / "cache", "lock": self.project / tool.lock, "target": self.project / tool.target}
        for name, text in tool.project.items():
            write(self.project / name, text.encode())

    def measure(self, command: str, remove: list[str], meter: Meter = wall_ms) -> float:
        # Moved aside, not deleted: some file systems create files slowly just after mass deletion.
        for part in remove:
            if self.state[part].exists():
                self.state[part].rename(Path(tempfile.mkdtemp(prefix="old-", dir=self.home)) / part)
        if not self.state["target"].exists():
            for step in self.tool.setup:
                run([self.tool.binary, *step.split(" ", 2)], self.project, self.env)
        os.sync()
        reading = meter([self.tool.binary, *self.tool.commands[command].split()], self.project, self.env)
        if command == "resolve":
            found = {f"pkg_{n}" for n in re.findall(r"\bpkg[-_](\d+)\b", self.state["lock"].read_text())}
        else:
            found = {p.parent.name for p in self.state["target"].glob(self.tool.installed) if p.stat().st_size}
        if found != self.closure:
            sys.exit(f"{self.tool.binary.name} {command}: expected {len(self.closure)} packages, found {len(found)}")
        return reading


def compare(boxes: dict[str, Sandbox], scenario: str, runs: int, meter: Meter) -> dict[str, list[float]]:
    """Measure the tools in turn, starting each round with a different one."""
    names = list(boxes)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for box in boxes.values():
        box.measure("install", [])  # untimed: leaves a full cache, a lock and an install
    for turn in range(runs):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(round(boxes[name].measure(*SCENARIOS[scenario], meter), 2))
    return samples


def time_publish(skillpkg: Path, skills: Path, home: Path) -> float:
    """Milliseconds to publish every skill under `skills` to a new registry on disk."""
    registry, env = new_registry(skillpkg, home)
    os.sync()
    outcome = run([skillpkg, "publish", skills, "--registry", registry, "--json"], home, env)
    published = {release["name"] for release in json.loads(outcome.stdout)["published"]}
    expected = {folder.name for folder in skills.iterdir()}
    if published != expected:
        sys.exit(f"skillpkg publish: expected {len(expected)} skills, found {len(published)}")
    run([skillpkg, "registry", "verify", "--registry", registry], home, env)
    return round(outcome.wall_ms, 2)
