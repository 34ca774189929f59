#!/usr/bin/env python3
"""Measure how time and memory grow with the input, through disk, HTTP and git registries."""

import argparse
import filecmp
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from formats import write
from install import TARGET, build
from latency import HOST
from process import Command, run
from servers import free_port, new_registry, serve

KINDS = ["disk", "http", "git"]
BATCH = 10_000  # skills in one publish, when a registry is filled
# The host filters, as the large ones do. Its git runs as the command's child and counts in its cost, so it streams too.
GIT_HOST = b"""
[uploadpack]
allowFilter = true
allowAnySHA1InWant = true
[core]
bigFileThreshold = 8m
packedGitWindowSize = 8m
packedGitLimit = 32m
[receive]
unpackLimit = 1
autogc = false
"""


@dataclass(frozen=True)
class Cost:
    wall_ms: float
    cpu_ms: float
    peak_mb: float


@dataclass(frozen=True)
class Registry:
    kind: str
    location: str
    admin: Path  # a home whose key may publish
    server: Path | None = None  # its folder under /proc


def check(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"expected {claim}")


def children_cpu_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1000


def server_cost(server: Path) -> Cost:
    """Its CPU time since it started, and its peak memory since the last call."""
    user, system = (server / "stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kb = (server / "status").read_text().partition("VmHWM:")[2].split()[0]
    (server / "clear_refs").write_text("5")
    return Cost(0, (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK"), int(peak_kb) * 1024 / 1e6)


class Bench:
    """One case at one size."""

    def __init__(self, args: argparse.Namespace, scratch: Path, sources: Path) -> None:
        self.skillpkg: Path = args.skillpkg / "skillpkg"
        self.work: Path = args.work
        self.kinds: list[str] = args.registries
        self.scratch, self.sources = scratch, sources
        self.costs: dict[tuple[str, str], Cost] = {}

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def user(self, registry: Registry, may_publish: bool = False) -> "User":
        """Someone with an empty cache and an empty project."""
        home, project = self.folder(), self.folder()
        if may_publish:
            shutil.copy(registry.admin / "key", home)
        (project / "skillpkg.toml").write_text("agents = []\n")
        return User(self, registry, home, project)

    def fill(self, admin: Path, batches: Iterable[Path]) -> Path:
        """Make a registry under the new home `admin`, and publish and delete each folder of `batches`."""
        registry, env = new_registry(self.skillpkg, admin)
        for batch in batches:
            run([self.skillpkg, "publish", batch, "--registry", registry], admin, env)
            shutil.rmtree(batch)
        return admin

    def registries(self, admin: Path | None = None) -> Iterator[Registry]:
        """A copy of the registry under `admin`, or of an empty one, reached in each way."""
        admin = admin or self.fill(self.folder() / "admin", [])
        for kind in self.kinds:
            path = self.folder() / "registry.git"
            shutil.copytree(admin / "registry/objects", path / "objects", copy_function=os.link)
            shutil.copytree(admin / "registry", path, ignore=shutil.ignore_patterns("objects"), dirs_exist_ok=True)
            if kind == "http":
                with self.served(path) as (url, server):
                    yield Registry(kind, url, admin, server)
            elif kind == "git":
                write(path / "config", (path / "config").read_bytes() + GIT_HOST)
                yield Registry(kind, f"git+file://{path}", admin)
            else:
                yield Registry(kind, str(path), admin)

    @contextmanager
    def served(self, path: Path) -> Iterator[tuple[str, Path]]:
        home, port = self.folder(), free_port()
        server: Command = [self.skillpkg.with_name("skillpkg-server"), "--registry", path, "--public"]
        noting_pid: Command = ["sh", "-c", 'echo $$ > "$0"; exec "$@" 2> "$0.log"', home / "pid"]
        with ExitStack() as stack:
            argv = [*noting_pid, *server, "--listen", f"{HOST}:{port}"]
            serve(stack, argv, port, "/healthz", {"PATH": os.environ["PATH"], "HOME": str(home)})
            yield f"http://{HOST}:{port}", Path("/proc", (home / "pid").read_text().strip())


@dataclass(frozen=True)
class User:
    bench: Bench
    registry: Registry
    home: Path
    project: Path

    def run(self, *args: str | Path, row: str = "", says: str = "", local: bool = False, fails: bool = False) -> str:
        """Run skillpkg, whose output must hold `says`, and record its cost as `row`. If `local`, no registry counts."""
        variables = {"HOME": self.home, "SKILLPKG_HOME": self.home, "SKILL_REPO_URL": self.registry.location}
        env = {"PATH": os.environ["PATH"], **{name: str(value) for name, value in variables.items()}}
        server, report = None if local else self.registry.server, self.home / "peak"
        refused = ["sh", "-c", '"$@"; [ $? = 1 ]', "sh"] if fails else []
        argv: Command = ["time", "--format=%M", f"--output={report}", *refused, self.bench.skillpkg, *args]
        server_start, start = server_cost(server).cpu_ms if server else 0, children_cpu_ms()
        outcome = run(argv, self.project, env)
        cost = Cost(outcome.wall_ms, children_cpu_ms() - start, int(report.read_text()) * 1024 / 1e6)
        check(says in outcome.stdout, f"`{says}` in the output of {args}:\n{outcome.stdout[:2000]}")
        if row:
            self.bench.costs[row, "-" if local else self.registry.kind] = cost
        if row and server:
            end = server_cost(server)
            self.bench.costs[row, "its server"] = Cost(cost.wall_ms, end.cpu_ms - server_start, end.peak_mb)
        return outcome.stdout

    def publish(self, folder: Path, count: int, row: str) -> None:
        published = json.loads(self.run("publish", folder, "--json", row=row))["published"]
        check(len(published) == count, f"{count} releases to be published")

    def installed(self, name: str, env: str = "dev") -> Path:
        return self.project / ".skillpkg" / env / name

    def has(self, name: str, version: str, env: str = "dev") -> None:
        manifest = json.loads((self.installed(name, env) / "skill.json").read_text())
        check(manifest["version"] == version, f"{name}@{version} in {env}")


def skill(parent: Path, name: str, version: str = "1.0.0", needs: Iterable[str] = (), function: bool = False) -> Path:
    folder = parent / f"{name}-{version}"
    manifest: dict[str, object] = {"skill_id": name, "version": version, "dependencies": list(needs)}
    description = f"Does the work of {name}."
    if function:
        manifest |= {"description": description, "parameters": {"type": "object"}}
        write(folder / "skill.py", b"def run():\n    return {}\n")
    else:
        write(folder / "SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\nSteps.\n".encode())
    write(folder / "skill.json", json.dumps(manifest).encode())
    return folder


def round_trip(bench: Bench, source: Path) -> None:
    """Publish and install the skill `bulk`, and compare every file."""
    files = [str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()]
    for registry in bench.registries():
        bench.user(registry, may_publish=True).publish(source, 1, "publish")
        user = bench.user(registry)
        user.run("install", "bulk", row="install")
        same = filecmp.cmpfiles(source, user.installed("bulk"), files, shallow=False)[0]
        check(len(same) == len(files), "the installed files to be the published ones")
    user.run("install", row="install, nothing to do", local=True)
    user.run("verify", row="verify", local=True)


def megabytes(bench: Bench, size: int) -> None:
    source = skill(bench.sources, "bulk")
    write(source / "noise.bin", random.Random(1).randbytes(size * 1_000_000))
    round_trip(bench, source)


def files(bench: Bench, size: int) -> None:
    source = skill(bench.sources, "bulk")
    for index in range(size - 2):
        write(source / f"part{index % 50}/note{index}.md", f"Note {index}.\n".encode() * 20)
    round_trip(bench, source)


def project(bench: Bench, size: int) -> None:
    """Each skill but the first needs one other, so they form a binary tree. All are named in `[skills]`."""
    names = [f"s{index}" for index in range(size)]
    for version in "1.0.0", "1.1.0":
        for index, name in enumerate(names):
            needs = [f"{names[(index - 1) // 2]}@^1"] if index else []
            skill(bench.sources / version, name, version, needs, function=True)
    last = names[-1]
    for registry in bench.registries(bench.fill(bench.folder() / "admin", [bench.sources / "1.0.0"])):
        user = bench.user(registry)
        user.run("install", *names, row="install")
        for name in names:
            user.has(name, "1.0.0")
        user.run("install", row="install, nothing to do")
        user.run("promote", "staging", row="promote")
        user.has(last, "1.0.0", "staging")
        bench.user(registry, may_publish=True).publish(bench.sources / "1.1.0", size, "publish a new version of each")
        check(user.run("outdated", row="outdated").count("1.1.0") >= size, "every skill to be outdated")
        user.run("update", row="update")
        for name in names:
            user.has(name, "1.1.0")
        user.run("audit", row="audit")
        user.run("remove", last, row="remove one")
        check(not user.installed(last).exists(), f"{last} to be gone")
    for command in ["list"], ["tree"], ["diff", "staging", "dev"]:
        user.run(*command, row=command[0], says=names[-2], local=True)
    user.run("verify", row="verify", local=True)
    check(len(json.loads(user.run("tools", row="tools", local=True))) == size - 1, "a tool for every skill")


def versions(bench: Bench, size: int) -> None:
    for minor in range(size):
        skill(bench.sources / "old", "many", f"1.{minor}.0")
    newest, following = f"1.{size - 1}.0", skill(bench.sources, "many", f"1.{size}.0")
    for registry in bench.registries():
        publisher, user = bench.user(registry, may_publish=True), bench.user(registry)
        publisher.publish(bench.sources / "old", size, "publish all")
        user.run("install", "many", row="install")
        user.has("many", newest)
        user.run("install", row="install, nothing to do")
        user.run("info", "many", row="info", says=newest)
        publisher.publish(following, 1, "publish one more")
        user.run("update", row="update")
        user.has("many", f"1.{size}.0")


def backtrack(bench: Bench, size: int) -> None:
    """Each version of five chained skills pins the next, and only the oldest chain agrees with `anchor` on `base`."""
    chain = [f"link{index}" for index in range(5)] + ["base"]
    for minor in range(size):
        for index, name in enumerate(chain):
            needs = [f"{it}@=1.{minor}.0" for it in chain[index + 1 : index + 2]]
            skill(bench.sources / "all", name, f"1.{minor}.0", needs)
        skill(bench.sources / "all", "anchor", f"1.{minor}.0", ["base@=1.0.0"])
    for registry in bench.registries(bench.fill(bench.folder() / "admin", [bench.sources / "all"])):
        user = bench.user(registry)
        user.run("install", "link0", "anchor", row="install")
        for name in chain:
            user.has(name, "1.0.0")
        user.has("anchor", f"1.{size - 1}.0")
        impossible = "install", "link0@^1.1", "anchor", "--json"
        bench.user(registry).run(*impossible, row="install, no solution", says="no set of versions", fails=True)


def crowd(bench: Bench, size: int) -> None:
    def batches() -> Iterator[Path]:
        for start in range(0, size, BATCH):
            for index in range(start, min(start + BATCH, size)):
                skill(bench.sources / "batch", f"s{index}")
            yield bench.sources / "batch"

    kept = bench.work / f"registry-{size}"
    if not kept.exists():
        bench.fill(bench.folder() / "admin", batches()).rename(kept)
    for registry in bench.registries(kept):
        user = bench.user(registry, may_publish=True)
        user.run("install", "s1", row="install one, first contact")
        user.run("install", "s2", row="install another")
        user.has("s1", "1.0.0")
        user.has("s2", "1.0.0")
        user.run("info", "s3", row="info", says="1.0.0")
        user.publish(skill(bench.sources, "newcomer"), 1, "publish one")
        user.run("search", "newcomer", row="search, first", says="work of newcomer")
        user.run("search", "s42", row="search again", says="work of s42")


@dataclass(frozen=True)
class Case:
    title: str
    measure: Callable[[Bench, int], None]
    small: int
    large: int


CASES = {
    "megabytes": Case("A skill of {} incompressible MB", megabytes, 10, 100),
    "files": Case("A skill of {} files", files, 1000, 10_000),
    "project": Case("A project of {} skills", project, 200, 2000),
    "versions": Case("A skill with {} versions", versions, 500, 5000),
    "backtrack": Case("Backtracking through {} versions of each of 7 skills", backtrack, 100, 1000),
    "registry": Case("A registry of {} skills", crowd, 100, 100_000),
}


def measure(args: argparse.Namespace, case: Case, size: int) -> dict[tuple[str, str], Cost]:
    with (
        tempfile.TemporaryDirectory(dir=args.work) as scratch,
        tempfile.TemporaryDirectory(dir=args.sources) as sources,
    ):
        bench = Bench(args, Path(scratch), Path(sources))
        case.measure(bench, size)
        return bench.costs


def report(args: argparse.Namespace, case: Case) -> None:
    small, large = measure(args, case, case.small), measure(args, case, case.large)
    print(f"### {case.title.format(f'{case.small:,} → {case.large:,}')}\n")
    print("| command | registry | wall ms | growth | CPU ms | growth | peak MB | growth |\n|---|---|" + "--:|" * 6)
    commands = [command for command, _ in large]
    for row in sorted(large, key=lambda row: commands.index(row[0])):
        cells = list(row)
        for before, after in zip(astuple(small[row]), astuple(large[row]), strict=True):
            cells += [f"{before:,.0f} → {after:,.0f}", f"{after / before:.1f}x" if before else "-"]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--registries", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--work", type=Path, default=TARGET / "bench", metavar="DIR", help="keeps the large registry")
    parser.add_argument("--sources", type=Path, default=Path("/dev/shm"), metavar="DIR", help="for folders to publish")
    parser.add_argument("--skillpkg", type=Path, metavar="DIR", help="take the programs from here; do not build")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind, so that servers and scratch folders go too
    args.work, args.sources = args.work.resolve(), args.sources.resolve()
    args.skillpkg = (args.skillpkg or build()).resolve()
    args.work.mkdir(parents=True, exist_ok=True)
    for name in args.cases:
        report(args, CASES[name])


if __name__ == "__main__":
    main()
