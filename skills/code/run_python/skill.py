"""Run a Python program in a process of its own. What it may touch is up to the confinement that it inherits."""

import os
import selectors
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from skillpkg import SkillError

MAX_STREAM_BYTES = 32 * 2**10
POLL_S = 0.05


def collect(process: subprocess.Popen[bytes], deadline: float) -> list[bytearray]:
    """Its two streams, each cut one byte past the limit. The rest is read and dropped, so that it never blocks."""
    streams = [bytearray(), bytearray()]
    with selectors.DefaultSelector() as selector:
        for pipe, kept in zip((process.stdout, process.stderr), streams, strict=True):
            assert pipe is not None
            selector.register(pipe, selectors.EVENT_READ, kept)
        while selector.get_map():
            if time.monotonic() > deadline:
                raise TimeoutError
            has_ended = process.poll() is not None
            ready = selector.select(POLL_S)
            if has_ended and not ready:
                break  # a process that it started still holds the pipes
            for key, _ in ready:
                if chunk := os.read(key.fd, 2**16):
                    key.data.extend(chunk[: MAX_STREAM_BYTES + 1 - len(key.data)])
                else:
                    selector.unregister(key.fileobj)
    process.wait(max(0, deadline - time.monotonic()))
    return streams


def run(code: str, timeout_s: float = 10) -> dict[str, object]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "main.py").write_text(code, encoding="utf-8", errors="backslashreplace")
        command, pipe = [sys.executable, "-I", "-B", "-X", "utf8", "main.py"], subprocess.PIPE
        with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process:
            try:
                streams = collect(process, time.monotonic() + timeout_s)
            except (TimeoutError, subprocess.TimeoutExpired) as error:
                raise SkillError("TIME_LIMIT", f"the program was stopped after {timeout_s} s") from error
            finally:
                process.kill()
    stdout, stderr = (stream[:MAX_STREAM_BYTES].decode(errors="replace") for stream in streams)
    return {
        "exit_code": process.returncode,
        "stdout": stdout,
        "stderr": stderr,
        "truncated": any(len(stream) > MAX_STREAM_BYTES for stream in streams),
        "result_summary": f"The program exited with {process.returncode} and printed {len(stdout)} characters.",
    }
