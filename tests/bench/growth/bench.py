"""Registries of each kind, and users who run skillpkg against them."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from formats import write
from growth.cost import LOCAL, SERVER, Cost, Meter, Record, check, children_cpu_ms
from growth.web import Web
from latency import HOST
from process import Command, Outcome, run
from servers import new_registry

KINDS = ["disk", "git", "http"]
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
class Registry:
    kind: str
    location: str
    admin: Path  # a home whose key may publish
    server: Web | None = None


@dataclass(frozen=True)
class Bench:
    """One group at one size."""

    skillpkg: Path
    kinds: list[str]
    work: Path
    scratch: Path
    sources: Path
    record: Record = field(default_factory=Record)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def user(self, registry: Registry, is_admin: bool = False) -> "User":
        """Someone with an empty cache and an empty project."""
        home, project = self.folder(), self.folder()
        if is_admin:
            shutil.copy(registry.admin / "key", home)
        (project / "skillpkg.toml").write_text('name = "bench"\nagents = []\n')
        return User(self, registry, home, project)

    def kept(self, name: str, batches: Callable[[], Iterable[Path]] = tuple) -> Path:
        """The home of an admin whose registry holds each folder of `batches`. It is made once."""
        if not (self.work / name).exists():
            registry, env = new_registry(self.skillpkg, admin := self.folder() / "admin")
            for batch in batches():
                run([self.skillpkg, "publish", batch, "--registry", registry], admin, env)
                shutil.rmtree(batch)
            admin.rename(self.work / name)
        return self.work / name

    def registries(self, admin: Path | None = None, kinds: Iterable[str] = ()) -> Iterator[Registry]:
        """A copy of the registry under `admin`, or of an empty one, reached in each way."""
        admin = admin or self.kept("registry-0")
        for kind in kinds or self.kinds:
            path = self.folder() / "registry.git"
            shutil.copytree(admin / "registry/objects", path / "objects", copy_function=os.link)
            shutil.copytree(admin / "registry", path, ignore=shutil.ignore_patterns("objects"), dirs_exist_ok=True)
            if kind == "http":
                argv: Command = [self.skillpkg.with_name("skillpkg-server"), "--registry", path, "--public"]
                with self.listening([*argv, "--listen"], self.folder(), {}, SERVER) as server:
                    yield Registry(kind, server.url, admin, server)
            else:
                yield Registry(kind, git_host(path) if kind == "git" else str(path), admin)

    @contextmanager
    def started(self, argv: Command, cwd: Path, env: dict[str, str]) -> Iterator["subprocess.Popen[bytes]"]:
        env, pipe = {"PATH": os.environ["PATH"], "HOME": str(cwd), **env}, subprocess.PIPE
        with (
            tempfile.TemporaryFile() as log,
            subprocess.Popen(argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=log) as process,
        ):
            try:
                yield process
            except BaseException as fault:
                if not isinstance(fault, GeneratorExit):
                    log.seek(0)
                    os.write(2, log.read()[-2000:])
                raise
            finally:
                process.terminate()

    @contextmanager
    def listening(self, argv: Command, cwd: Path, env: dict[str, str], column: str) -> Iterator[Web]:
        """Start a server, whose last argument is to be its address, on a port that it picks."""
        with self.started([*argv, f"{HOST}:0"], cwd, env) as process:
            assert process.stdout
            line, start = process.stdout.readline().decode(), f"listening on http://{HOST}:"
            check(line.startswith(start), f"{argv[0]} to listen")
            yield Web(int(line.removeprefix(start)), Meter(process.pid), self.record, column)


def git_host(path: Path) -> str:
    write(path / "config", (path / "config").read_bytes() + GIT_HOST)
    return f"git+file://{path}"


@dataclass(frozen=True)
class User:
    bench: Bench
    registry: Registry
    home: Path
    project: Path

    @property
    def env(self) -> dict[str, str]:
        home = str(self.home)
        return {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "SKILLPKG_HOME": home,
            "SKILL_REPO_URL": self.registry.location,
        }

    def run(self, *args: str | Path) -> str:
        """Untimed."""
        return run([self.bench.skillpkg, *args], self.project, self.env).stdout.strip()

    def time(
        self, row: str, *args: str | Path, says: str, times: int = 1, local: bool = False, fails: bool = False
    ) -> str:
        """Run skillpkg, which must print `says` at least `times` times. If `local`, the registry plays no part."""
        report, record = self.home / "peak", self.bench.record
        refused = ["sh", "-c", '"$@"; [ $? = 1 ]', "sh"] if fails else []
        argv: Command = ["time", "--format=%M", f"--output={report}", *refused, self.bench.skillpkg, *args]

        def command() -> Outcome:
            return run(argv, self.project, self.env)

        server, start = None if local else self.registry.server, children_cpu_ms()
        outcome, served = server.meter.during(command) if server else (command(), None)
        cost = Cost(outcome.wall_ms, children_cpu_ms() - start, int(report.read_text()) * 1024 / 1e6)
        output = outcome.stdout + outcome.stderr
        check(output.count(says) >= times, f"`{says}` {times} times in the output of `{row}`:\n{output[:2000]}")
        record.add(row, LOCAL if local else self.registry.kind, cost)
        if served:
            record.add(row, SERVER, Cost(served.cpu_ms, served.cpu_ms, served.peak_mb))
        words = list(takewhile(str.isalpha, map(str, args[:2])))
        record.timed |= {f"skillpkg {' '.join(words[:length])}" for length in (1, 2)}
        return outcome.stdout.strip()

    def publish(self, row: str, folder: Path, count: int) -> None:
        published = json.loads(self.time(row, "publish", folder, "--json", says="published"))["published"]
        check(len(published) == count, f"{count} releases to be published")
        if self.registry.server:
            self.bench.record.timed.add(f"{SERVER} /api/v1/submit")

    def installed(self, name: str, env: str = "dev") -> Path:
        return self.project / ".skillpkg" / env / name

    def has(self, names: Iterable[str], version: str, env: str = "dev") -> None:
        for name in names:
            manifest = json.loads((self.installed(name, env) / "skill.json").read_text())
            check(manifest["version"] == version, f"{name}@{version} in {env}")
