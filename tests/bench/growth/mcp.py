"""Timed MCP requests on the standard streams of `skillpkg serve`."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from growth.bench import User
from growth.cost import LOCAL, Meter, check

OLD, NEW = "2025-11-25", "2026-07-28"
HELLO = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
# In the new revision each request brings this, and there is no `initialize`.
META = {"_meta": {"io.modelcontextprotocol/protocolVersion": NEW, "io.modelcontextprotocol/clientCapabilities": {}}}


def message(method: str, params: Mapping[str, object], number: int | None = 1) -> dict[str, object]:
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({} if number is None else {"id": number})


class Mcp:
    def __init__(self, user: User, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        assert process.stdout
        self.input, self.output, self.meter = process.stdin, process.stdout, Meter(process.pid)
        self.record, self.requests = user.bench.record, 0

    def send(self, message: Mapping[str, object]) -> None:
        self.input.write(json.dumps(message).encode() + b"\n")
        self.input.flush()

    def time(self, row: str, params: Mapping[str, object], says: str, times: int = 1, once: bool = False) -> None:
        """Ask for `row`, which is `METHOD[, remark]`. The next line must hold `says` at least `times` times."""

        def request() -> bytes:
            self.requests += 1
            self.send(message(row.partition(", ")[0], params, self.requests))
            return self.output.readline()

        def verify(line: bytes) -> None:
            is_right = line.count(says.encode()) >= times and "error" not in json.loads(line)
            check(is_right, f"`{says}` {times} times from `{row}`: {line[:500]!r}")

        self.record.add(f"MCP {row}", LOCAL, self.meter.typical(request, verify, once)[1])
        self.record.timed.add("skillpkg serve")

    def initialize(self) -> None:
        self.time("initialize, with the start", HELLO, OLD, once=True)
        self.send(message("notifications/initialized", {}, None))


@contextmanager
def served(user: User, *options: str) -> Iterator[Mcp]:
    with user.bench.started([user.bench.skillpkg, "serve", *options], user.project, user.env) as process:
        yield Mcp(user, process)
