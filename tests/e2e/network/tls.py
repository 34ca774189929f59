"""Takes TLS connections with `host.pem` and `host.key`, and passes their bytes to a port on loopback."""

import asyncio
import contextlib
import ssl
import sys


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink):
        while chunk := await source.read(1 << 16):
            sink.write(chunk)
            await sink.drain()


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    replies, requests = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(reader, requests), copy(replies, writer), return_exceptions=True)


async def main() -> None:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain("host.pem", "host.key")
    server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


asyncio.run(main())
