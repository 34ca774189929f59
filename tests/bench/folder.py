#!/usr/bin/env python3
"""Measure installing SKILL.md skills from a folder, for Codex and Claude Code, beside `skills add`."""

import argparse
import os
import random
import signal
import sys
import tempfile
from pathlib import Path

from formats import Files, write
from install import TARGET, Table, build
from process import Command, run
from tools import QUIET, find_peer
from workload import Writer

AGENTS_FOLDERS = [".agents/skills", ".claude/skills"]


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, default=20, help="how many skills the folder holds")
    parser.add_argument("--runs", type=int, default=7, help="runs per tool; the median is reported")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=Path, default=TARGET / "bench", metavar="DIR", help="keeps the peer")
    parser.add_argument("--skillpkg", type=Path, metavar="DIR", help="take the program from here; do not build")
    args = parser.parse_args()
    if min(args.runs, args.skills) < 1:
        parser.error("--runs and --skills must be at least 1")
    return args


def generate(count: int, seed: int) -> Files:
    writer = Writer(random.Random(seed))
    names = [f"skill-{index:03d}" for index in range(count)]
    return {f"{name}/{path}": data for name in names for path, data in writer.files(name, "1.0.0").items()}


def install(command: Command, box: Path, files: Files) -> float:
    """Time one install by a new user in a new project, and check every file in both agents' folders."""
    project, home = box / "project", box / "home"
    project.mkdir(parents=True)
    home.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "SKILLPKG_HOME": str(home), **QUIET}
    elapsed = run(command, project, env).wall_ms
    for folder in AGENTS_FOLDERS:
        for path, data in files.items():
            file = project / folder / path
            if not file.is_file() or file.read_bytes() != data:
                sys.exit(f"{command[0]} did not install {folder}/{path}")
    return elapsed


def main() -> None:
    args = parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind, so that the scratch folder goes too
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    peer, skillpkg = find_peer("skills", work), (args.skillpkg or build()).resolve() / "skillpkg"
    files = generate(args.skills, args.seed)
    versions = [run([it, "--version"], work, {**os.environ, **QUIET}).stdout.strip() for it in (peer, skillpkg)]
    print(f"median ms of {args.runs}, skills {versions[0]}, {versions[1]}", file=sys.stderr)

    with tempfile.TemporaryDirectory(prefix="run-", dir=work) as scratch:
        source = Path(scratch) / "source"
        for path, data in files.items():
            write(source / path, data)
        add: Command = [peer, "add", source, "--yes", "--skill", "*", "--agent", "codex", "claude-code"]
        # In dev a path source is linked. Staging copies and hashes every file, as it does for any other source.
        scenarios: dict[str, Command] = {
            "folder, linked (dev)": [skillpkg, "install", source],
            "folder, copied (staging)": [skillpkg, "install", source, "--env", "staging"],
        }
        table = Table(["skills", "skillpkg"], sys.stdout)
        for row, (scenario, command) in enumerate(scenarios.items()):
            samples: dict[str, list[float]] = {"skills": [], "skillpkg": []}
            for turn in range(args.runs + 1):
                for tool, argv in ("skills", add), ("skillpkg", command):
                    box = Path(scratch) / f"{tool}-{row}-{turn}"
                    samples[tool].append(install(argv, box, files))
            table.add(args.skills, scenario, {tool: times[1:] for tool, times in samples.items()})  # 0 warms up


if __name__ == "__main__":
    main()
