#!/usr/bin/env python3
"""Measure the overhead of calling a skill through `skillpkg serve`, beside an echo server on the MCP Python SDK.

One raw client drives both, and checks every result. skillpkg serves `prod`, which refuses to run unconfined, with
validation and the call log on. Memory is that of the server and all its descendants. Needs Linux.
"""

import argparse
import http.client
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from install import REPOSITORY, TARGET, build
from latency import HOST
from process import Command, run
from servers import free_port, new_registry

FIXTURES = REPOSITORY / "tests" / "mcp"
SKILLS = 80
ARGUMENTS = {"text": "hello"}
CALL = {"name": "echo", "arguments": ARGUMENTS}
PEER = """
import sys
from mcp.server import MCPServer

server = MCPServer("echo", log_level="WARNING")

@server.tool()
def echo(text: str) -> dict[str, str]:
    return {"text": text}

if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[-1]), json_response=True)
else:
    server.run()
"""


@dataclass(frozen=True)
class Subject:
    name: str
    argv: Command
    cwd: Path
    env: dict[str, str]

    @contextmanager
    def started(self, *options: str) -> Iterator["subprocess.Popen[bytes]"]:
        argv, pipe = [*self.argv, *options], subprocess.PIPE
        with subprocess.Popen(argv, cwd=self.cwd, env=self.env, stdin=pipe, stdout=pipe) as process:
            try:
                yield process
            finally:
                process.terminate()


def check(result: dict[str, Any]) -> None:
    """Takes an envelope, or the peer's bare result."""
    if result.get("data", result) != ARGUMENTS:
        sys.exit(f"wrong result: {result}")


class StdioClient:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        assert process.stdout
        self.input, self.output, self.last_id = process.stdin, process.stdout, 0
        info = {"name": "bench", "version": "1"}
        self.ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info})
        self.write({"method": "notifications/initialized"})

    def write(self, message: dict[str, Any]) -> None:
        self.input.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.input.flush()

    def ask(self, method: str, params: dict[str, Any]) -> Any:
        self.last_id += 1
        self.write({"id": self.last_id, "method": method, "params": params})
        return json.loads(self.output.readline())["result"]

    def call(self) -> None:
        check(self.ask("tools/call", CALL)["structuredContent"])


class HttpClient:
    """One connection, kept alive."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection(HOST, port, timeout=30)
        for _ in range(3000):
            try:
                return self.connection.connect()
            except ConnectionRefusedError:
                time.sleep(0.01)
        sys.exit(f"nothing listens on port {port}")

    def post(self, path: str, body: dict[str, Any], headers: dict[str, str]) -> Any:
        self.connection.request(
            "POST", path, json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        )
        return json.loads(self.connection.getresponse().read())

    def call_mcp(self) -> None:
        revision, prefix = "2026-07-28", "io.modelcontextprotocol/"
        meta = {f"{prefix}protocolVersion": revision, f"{prefix}clientCapabilities": {}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {**CALL, "_meta": meta}}
        headers = {
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": revision,
            "Mcp-Method": "tools/call",
            "Mcp-Name": "echo",
        }
        check(self.post("/mcp", request, headers)["result"]["structuredContent"])

    def call_plain(self) -> None:
        check(self.post("/call/echo", ARGUMENTS, {}))


def resident_mb(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    return int(status["VmRSS"].split()[0]) * 1024 / 1e6 + sum(resident_mb(int(child)) for child in children)


def round_trips_us(call: Callable[[], None], calls: int) -> list[float]:
    samples = []
    for _ in range(calls + calls // 10):
        start = time.perf_counter()
        call()
        samples.append((time.perf_counter() - start) * 1e6)
    return samples[-calls:]


def measure(subject: Subject, calls: int) -> dict[str, float]:
    """One turn of every figure."""
    start = time.perf_counter()
    with subject.started() as process:
        client = StdioClient(process)
        client.call()
        figures = {"start to first result, ms": (time.perf_counter() - start) * 1000}
        samples = round_trips_us(client.call, calls)
        figures["stdio round trip, median µs"] = statistics.median(samples)
        figures["stdio round trip, p99 µs"] = statistics.quantiles(samples, n=100)[-1]
        figures["resident after the calls, MB"] = resident_mb(process.pid)
    port = free_port()
    with subject.started("--http", str(port)), closing((web := HttpClient(port)).connection):
        figures["MCP over HTTP, median µs"] = statistics.median(round_trips_us(web.call_mcp, calls))
        if subject.name == "skillpkg":
            figures["POST /call, median µs"] = statistics.median(round_trips_us(web.call_plain, calls))
    if subject.name == "skillpkg":
        with subject.started() as process:
            if len(StdioClient(process).ask("tools/list", {})["tools"]) != SKILLS:
                sys.exit(f"expected {SKILLS} tools")
            figures[f"idle with {SKILLS} skills listed, MB"] = resident_mb(process.pid)
    return figures


def set_up_skillpkg(skillpkg: Path, scratch: Path) -> Subject:
    registry, env = new_registry(skillpkg, scratch / "home")
    names, project = ["echo", *(f"echo_{number}" for number in range(1, SKILLS))], scratch / "project"
    for name in names:
        manifest = shutil.copytree(FIXTURES / "skills" / "echo", scratch / "skills" / name) / "skill.json"
        manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "skill_id": name}))
    project.mkdir()
    run([skillpkg, "publish", scratch / "skills", "--registry", registry], project, env)
    run([skillpkg, "install", "--project", project, "--registry", registry, *names], project, env)
    run([skillpkg, "install", "--env", "prod"], project, env)
    return Subject("skillpkg", [skillpkg, "serve", "--env", "prod"], project, env)


def set_up_peer(work: Path, env: dict[str, str]) -> Subject:
    python = work / "mcp" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", work / "mcp"], check=True)
    install = ["install", "--quiet", "--disable-pip-version-check", "--requirement", str(FIXTURES / "requirements.txt")]
    subprocess.run([python, "-m", "pip", *install], check=True, stdout=sys.stderr)
    return Subject("MCP Python SDK", [python, "-c", PEER], work, env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skillpkg", type=Path, metavar="DIR", help="take the program from here; do not build")
    parser.add_argument("--work", type=Path, default=TARGET / "bench", metavar="DIR", help="keeps the peer")
    parser.add_argument("--runs", type=int, default=5, help="turns of each server; the median is reported")
    parser.add_argument("--calls", type=int, default=1000, help="timed calls in a turn, after a tenth as many")
    args = parser.parse_args()
    if args.runs < 1 or args.calls < 2:
        parser.error("--runs must be at least 1, and --calls at least 2")
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory(prefix="call-", dir=work) as scratch:
        ours = set_up_skillpkg((args.skillpkg or build()).resolve() / "skillpkg", Path(scratch))
        peer = set_up_peer(work, ours.env)
        for subject in ours, peer:
            measure(subject, 2)
        turns = [(measure(ours, args.calls), measure(peer, args.calls)) for _ in range(args.runs)]
        if not (ours.cwd / ".skillpkg" / ".calls" / "prod.jsonl").stat().st_size:
            sys.exit("no call was logged")

    print(f"| median of {args.runs} | {ours.name} | {peer.name} | peer / skillpkg |\n| --- | --- | --- | --- |")
    for figure in turns[0][0]:
        own = statistics.median(turn[0][figure] for turn in turns)
        others = [turn[1][figure] for turn in turns if figure in turn[1]]
        beside = f"{statistics.median(others):.1f} | {statistics.median(others) / own:.1f}" if others else "- | -"
        print(f"| {figure} | {own:.1f} | {beside} |")


if __name__ == "__main__":
    main()
