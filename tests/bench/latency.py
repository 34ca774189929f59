"""A loopback proxy that adds a round-trip delay."""

import asyncio
import threading
from collections import deque
from typing import Any

HOST = "127.0.0.1"


class DelayedEnd(asyncio.Protocol):
    """One socket of a proxied connection; what it reads reaches the other end `delay` later."""

    def __init__(self, delay: float, upstream: int = 0, other: "DelayedEnd | None" = None) -> None:
        self.delay, self.upstream = delay, upstream
        self.other = other or DelayedEnd(delay, other=self)
        self.loop = asyncio.get_running_loop()
        self.transport: Any = None
        self.queue: deque[tuple[float, bytes]] = deque()  # empty bytes mean "close"
        self.established = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport
        if self.upstream:  # the client's end: a new connection pays one round trip first
            self.established = self.loop.time() + 2 * self.delay
            self.dial = self.loop.create_task(self.loop.create_connection(lambda: self.other, HOST, self.upstream))

    def data_received(self, data: bytes) -> None:
        self.queue.append((max(self.loop.time(), self.established) + self.delay, data))
        if len(self.queue) == 1:
            self.loop.call_at(self.queue[0][0], self.deliver)

    def connection_lost(self, exc: Exception | None) -> None:
        self.data_received(b"")

    def deliver(self) -> None:
        out = self.other.transport
        if out is None:  # still dialling, unless that failed
            if self.dial.done():
                self.transport.close()
            else:
                self.loop.call_later(0.0002, self.deliver)
            return
        while self.queue and self.queue[0][0] <= self.loop.time():
            data = self.queue.popleft()[1]
            if not data:
                out.close()
            elif not out.is_closing():
                out.write(data)
        if self.queue:
            self.loop.call_at(self.queue[0][0], self.deliver)


def front_url(port: int, rtt_ms: float) -> str:
    """The URL clients use for a server: its own, or that of a delaying proxy thread."""
    if rtt_ms:
        loop, upstream = asyncio.new_event_loop(), port
        listen = loop.create_server(lambda: DelayedEnd(rtt_ms / 2000, upstream), HOST, 0, backlog=1024)
        port = loop.run_until_complete(listen).sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://{HOST}:{port}"
