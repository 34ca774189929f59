"""Timed requests to a server that the benchmark started."""

import http.client
import json
import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass

from growth.cost import Meter, Record, check
from latency import HOST
from process import TIMEOUT_S


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


@dataclass(frozen=True)
class Web:
    port: int
    meter: Meter
    record: Record
    column: str

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def time(
        self,
        row: str,
        *parts: str,
        says: str | bytes,
        times: int = 1,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        status: int = 200,
        once: bool = False,
    ) -> Reply:
        """Send `row`, which is `METHOD ROUTE[?QUERY][, remark]`, with `parts` in place of its `{names}`.

        The reply's head and body must hold `says` at least `times` times. A `body` that is not bytes goes as JSON.
        """
        method, template = row.partition(", ")[0].split()
        path = re.sub(r"\{\w+\}", "{}", template).format(*parts)
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        sent = {"Content-Type": "application/json", **(headers or {})}
        wanted = says.encode() if isinstance(says, str) else says

        def request() -> Reply:
            connection.request(method, path, payload, sent)
            response = connection.getresponse()
            is_endless = method == "GET" and response.headers.get_content_type() == "text/event-stream"
            return Reply(response.status, response.headers, b"" if is_endless else response.read())

        def verify(reply: Reply) -> None:
            found = reply.body.count(wanted) + bytes(reply.headers).count(wanted)
            claim = f"{status} and {wanted[:80]!r} {times} times from `{row}`: {reply.status} {reply.body[:500]!r}"
            check(reply.status == status and found >= times, claim)

        with closing(http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_S)) as connection:
            connection.connect()
            reply, cost = self.meter.typical(request, verify, once)
        self.record.add(row, self.column, cost)
        self.record.timed.add(f"{self.column} {template.partition('?')[0]}")
        return reply
