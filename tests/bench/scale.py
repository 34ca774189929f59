#!/usr/bin/env python3
"""Time every command, server route and MCP method on a small input and a large one."""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from growth import coverage, table
from growth.bench import KINDS, Bench
from growth.cost import Record, check
from growth.groups import bulk, calls, history, project, registry, serving
from install import TARGET, build


@dataclass(frozen=True)
class Group:
    title: str
    measure: Callable[[Bench, int], None]
    small: int
    large: int
    flat: Collection[str] = ()  # rows that should hardly grow


GROUPS = {
    "megabytes": Group("A skill of {} incompressible MB", bulk.megabytes, 10, 100),
    "files": Group("A skill of {} files", bulk.files, 1000, 10_000),
    "versions": Group("A skill with {} versions", history.versions, 500, 5000),
    "backtrack": Group("Backtracking through {} versions of each of 7 skills", history.backtrack, 100, 1000),
    "project": Group("Changing a project of {} skills", project.changes, 200, 2000),
    "routed": Group("Using a project of {} skills, one in 20 with a route", project.routed, 200, 2000),
    "serve": Group("Serving {} skills", serving.serving, 200, 2000),
    "calls": Group("{} logged calls, of 200 skills and 10 routes", calls.calls, 100_000, 1_000_000),
    "registry": Group("A registry of {} skills", registry.everyday, 100, 100_000, registry.FLAT),
    "admin": Group("Going through all of a registry's {} skills", registry.whole, 100, 100_000),
}


def measure(args: argparse.Namespace, group: Group, size: int) -> Record:
    with (
        tempfile.TemporaryDirectory(dir=args.work) as scratch,
        tempfile.TemporaryDirectory(dir=args.sources) as sources,
    ):
        bench = Bench(args.skillpkg, args.registries, args.work, Path(scratch), Path(sources))
        group.measure(bench, size)
        return bench.record


def report(args: argparse.Namespace, group: Group) -> set[str]:
    """Print a group's tables, and return what it timed."""
    sizes = group.small, group.small if args.small else group.large
    small = measure(args, group, sizes[0])
    large = small if args.small else measure(args, group, sizes[1])
    print(f"### {group.title.format(f'{sizes[0]:,} → {sizes[1]:,}')}\n")
    print(*table.lines(small, large, sizes[1] / sizes[0], group.flat, args.cpu), sep="\n", flush=True)
    return large.timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=list(GROUPS), default=list(GROUPS))
    parser.add_argument("--registries", nargs="+", choices=KINDS, default=KINDS, help="for groups that compare them")
    parser.add_argument("--small", action="store_true", help="run only the small inputs, to try the benchmark itself")
    parser.add_argument("--cpu", action="store_true", help="show processor time, for a busy machine")
    parser.add_argument("--work", type=Path, default=TARGET / "bench", metavar="DIR", help="keeps filled registries")
    parser.add_argument("--sources", type=Path, default=Path("/dev/shm"), metavar="DIR", help="for folders to publish")
    parser.add_argument("--skillpkg", type=Path, metavar="DIR", help="take the programs from here; do not build")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind, so that servers and scratch folders go too
    args.work, args.sources = args.work.resolve(), args.sources.resolve()
    args.skillpkg = (args.skillpkg or build()).resolve() / "skillpkg"
    args.work.mkdir(parents=True, exist_ok=True)
    print(table.LEGEND)
    timed: set[str] = set()
    for name in args.groups:
        start = time.monotonic()
        timed |= report(args, GROUPS[name])
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if set(args.groups) == set(GROUPS) and "http" in args.registries and "disk" in args.registries:
        missing = coverage.untimed(args.skillpkg, timed)
        check(not missing, f"a row for each of: {', '.join(missing)}")


if __name__ == "__main__":
    main()
