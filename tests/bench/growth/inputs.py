"""Skill folders and call logs."""

import json
import time
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

from formats import write

TEXT = {"type": "object", "properties": {"text": {"type": "string", "description": "Any text.", "maxLength": 99}}}
ARGUMENTS = {"text": "echoed"}
PASSED = '"label": "example 1"'  # in the JSON of `test`, which exits 1 unless it passed
LOGGED_MS = 6 * 24 * 3600 * 1000  # within the period that `audit` judges
TRACE_CALLS = 10


def skill(parent: Path, name: str, version: str = "1.0.0", needs: Iterable[str] = (), **keys: object) -> Path:
    """Instructions; `keys` go into the manifest."""
    folder = parent / f"{name}-{version}"
    manifest = {"skill_id": name, "version": version, "dependencies": list(needs), **keys}
    write(folder / "SKILL.md", f"---\nname: {name}\ndescription: Does the work of {name}.\n---\nSteps.\n".encode())
    write(folder / "skill.json", json.dumps(manifest).encode())
    return folder


def function(parent: Path, name: str, version: str = "1.0.0", needs: Iterable[str] = (), tested: bool = False) -> Path:
    """It returns its arguments. It has a SKILL.md too, so MCP serves it in every way."""
    examples = [{"args": ARGUMENTS, "returns": ARGUMENTS}] if tested else []
    folder = skill(parent, name, version, needs, parameters=TEXT, returns=TEXT, examples=examples)
    write(folder / "skill.py", b"def run(text=''):\n    return {'text': text}\n")
    return folder


def log_calls(project: Path, calls: int, routes: Sequence[tuple[str, str]] = ()) -> None:
    """Replace the log of `dev` with calls of its skills in turn. One in 101 fails, and a trace is named `t0`, `t1`…"""
    sides = {old: f',"route":"{old}","side":"old"' for old, _ in routes}
    sides |= {new: f',"route":"{old}","side":"new"' for old, new in routes}
    releases = [
        f'"skill":"{it["name"]}","version":"{it["version"]}","release":"{release_of(it)}"{sides.get(it["name"], "")}'
        for it in locked(project)
    ]
    start, path = int(time.time() * 1000) - LOGGED_MS, project / ".skillpkg/.calls/dev.jsonl"
    write(path, b"")
    with path.open("w") as log:
        for index in range(calls):
            turn, place = divmod(index, len(releases))
            failure = ',"code":"TIMEOUT"' if turn % 101 == 100 else ""
            log.write(
                f'{{"format":1,"time":{start + LOGGED_MS * index // calls},"env":"dev",{releases[place]},'
                f'"args":"{index:016x}","latency_us":{500 + index * 7919 % 49_999}{failure},'
                f'"trace":"t{index // TRACE_CALLS}"}}\n'
            )


def locked(project: Path, env: str = "dev") -> list[dict[str, str]]:
    return list(tomllib.loads((project / f"skillpkg.{env}.lock").read_text())["skill"])


def release_of(skill: dict[str, str]) -> str:
    return skill["files"].removeprefix("sha256:")[:12]
