#!/usr/bin/env python3
"""Measure skillpkg beside other package managers on one generated workload, all on loopback."""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import workload
from process import peak_mb, run, wall_ms
from scenarios import SCENARIOS, Sandbox, compare, time_publish
from servers import start_nginx, start_skillpkg
from tools import PEERS, QUIET, describe, find_peer

REPOSITORY = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or REPOSITORY / "target").resolve()


class Table:
    """Prints each row of medians as Markdown when it is ready, and keeps every sample."""

    def __init__(self, tools: list[str], stream: TextIO) -> None:
        self.tools, self.stream = tools, stream
        self.results: list[dict[str, Any]] = []
        header = ["packages", "scenario", *tools, *(["best peer / skillpkg"] if "skillpkg" in tools else [])]
        self.show(header)
        self.show(["---"] * len(header))

    def show(self, cells: list[str]) -> None:
        print("| " + " | ".join(cells) + " |", file=self.stream, flush=True)

    def add(self, packages: int, scenario: str, samples: dict[str, list[float]], unit: str = "ms") -> None:
        medians = {name: statistics.median(readings) for name, readings in samples.items()}
        row = [str(packages), scenario if unit == "ms" else f"{scenario} ({unit})"]
        row += [f"{medians[name]:.1f}" if name in medians else "-" for name in self.tools]
        if "skillpkg" in medians:
            peers = [median for name, median in medians.items() if name != "skillpkg"]
            row.append(f"{min(peers) / medians['skillpkg']:.2f}" if peers else "-")
        self.show(row)
        suffix = unit.lower()
        self.results.append(
            {"packages": packages, "scenario": scenario, f"median_{suffix}": medians, f"samples_{suffix}": samples}
        )


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes, scenarios = list(map(str, workload.SIZES)), [*SCENARIOS, "memory", "publish"]
    for flag, choices in ("--tools", PEERS), ("--sizes", sizes), ("--scenarios", scenarios):
        parser.add_argument(flag, nargs="+", choices=choices, default=choices)
    parser.add_argument("--runs", type=int, default=21, help="runs per cell; the median is reported")
    parser.add_argument("--rtt", type=float, default=0, metavar="MS", help="round-trip delay to add")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=Path, default=TARGET / "bench", metavar="DIR", help="keeps peers and workload")
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--skillpkg", type=Path, metavar="DIR", help="take the two programs from here; do not build")
    subject.add_argument("--peers-only", action="store_true", help="leave skillpkg out")
    parser.add_argument("--link-mode", choices=["copy", "hardlink", "symlink"], help="skillpkg's, if not its default")
    parser.add_argument("--json", action="store_true", help="print every sample as JSON; the table goes to stderr")
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if "memory" in args.scenarios and not shutil.which("time"):
        parser.error("the memory scenario needs GNU time; install it, or name the others in --scenarios")
    return args


def build() -> Path:
    command = ["cargo", "build", "--release", "--workspace", "--target-dir", str(TARGET)]
    if status := subprocess.call(command, cwd=REPOSITORY):
        sys.exit(status)
    return TARGET / "release"


def measure_installs(args: argparse.Namespace, binaries: dict[str, Path], scratch: Path, table: Table) -> None:
    data = workload.for_install(args.work, args.seed)
    root_sets = json.loads((data / "workload.json").read_text())
    with ExitStack() as stack:
        urls = dict.fromkeys(args.tools, start_nginx(stack, data, scratch / "nginx", args.rtt))
        if "skillpkg" in binaries:
            urls["skillpkg"] = start_skillpkg(stack, binaries["skillpkg"], data, scratch / "server", args.rtt)
        for size in args.sizes:
            roots, closure = root_sets[size]["roots"], root_sets[size]["closure"]
            boxes = {}
            for name, binary in binaries.items():
                home = scratch / f"{name}-{size}"
                boxes[name] = Sandbox(describe(name, binary, urls[name], roots, home, args.link_mode), home, closure)
            for scenario in args.scenarios:
                if scenario in SCENARIOS:
                    table.add(len(closure), scenario, compare(boxes, scenario, args.runs, wall_ms))
            if "memory" in args.scenarios and size == max(args.sizes, key=int):
                table.add(len(closure), "memory", compare(boxes, "cold", args.runs, peak_mb), unit="MB")


def measure_publish(args: argparse.Namespace, skillpkg: Path, scratch: Path, table: Table) -> None:
    skills = workload.for_publish(args.work, args.seed)
    samples = [time_publish(skillpkg, skills, scratch / f"publish-{turn}") for turn in range(args.runs)]
    table.add(workload.PUBLISHED_SKILLS, "publish", {"skillpkg": samples})


def main() -> None:
    args = parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind, so that the servers stop too
    args.work = args.work.resolve()
    args.work.mkdir(parents=True, exist_ok=True)
    binaries = {name: find_peer(name, args.work) for name in args.tools}
    if not args.peers_only:
        binaries["skillpkg"] = (args.skillpkg or build()).resolve() / "skillpkg"
    env = {**os.environ, **QUIET}
    versions = {name: run([binary, "--version"], args.work, env).stdout.strip() for name, binary in binaries.items()}

    print(f"median ms of {args.runs}, RTT {args.rtt:g} ms, {versions}", file=sys.stderr)
    table = Table(list(binaries), sys.stderr if args.json else sys.stdout)
    with tempfile.TemporaryDirectory(prefix="run-", dir=args.work) as scratch:
        if set(args.scenarios) != {"publish"}:
            measure_installs(args, binaries, Path(scratch), table)
        if "publish" in args.scenarios and "skillpkg" in binaries:
            measure_publish(args, binaries["skillpkg"], Path(scratch), table)
    if args.json:
        print(json.dumps({"seed": args.seed, "rtt_ms": args.rtt, "versions": versions, "results": table.results}))


if __name__ == "__main__":
    main()
