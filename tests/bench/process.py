"""Run and time a command."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_S = 120
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Outcome:
    wall_ms: float
    stdout: str
    stderr: str


def run(argv: Command, cwd: Path, env: dict[str, str]) -> Outcome:
    """Run a command to completion. If it fails, so does the benchmark."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        watchdog = threading.Timer(TIMEOUT_S, process.kill)  # wait(timeout) polls, which skews timings
        watchdog.daemon = True
        watchdog.start()
        status = process.wait()
        elapsed = time.perf_counter() - start
        watchdog.cancel()
        stdout.seek(0)
        stderr.seek(0)
        output, errors = stdout.read().decode(errors="replace"), stderr.read().decode(errors="replace")
    if status:
        sys.exit(f"{' '.join(map(str, argv))} exited {status}:\n{output}{errors}")
    return Outcome(elapsed * 1000, output, errors)


def wall_ms(argv: Command, cwd: Path, env: dict[str, str]) -> float:
    return run(argv, cwd, env).wall_ms


def peak_mb(argv: Command, cwd: Path, env: dict[str, str]) -> float:
    """The peak resident memory of a command's largest process, in millions of bytes.

    A child's `ru_maxrss` starts from the size of the process that forked it, which would make this
    interpreter the floor. So GNU time, which is tiny, does the forking.
    """
    with tempfile.NamedTemporaryFile("r") as report:
        run(["time", "--format=%M", f"--output={report.name}", *argv], cwd, env)
        return int(report.read()) * 1024 / 1e6
