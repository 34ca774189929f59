"""Stands in for the S3 bucket of the manual: objects in memory, on loopback. No signature is checked."""

import hashlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

OBJECTS: dict[str, bytes] = {}


class Handler(BaseHTTPRequestHandler):
    def key(self) -> str:
        return urlsplit(self.path).path.removeprefix("/my-bucket/")

    def answer(self, status: int, body: bytes = b"") -> None:
        digest = hashlib.md5(OBJECTS.get(self.key(), b"")).hexdigest()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{digest}"')
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        if not self.key():
            [prefix] = parse_qs(urlsplit(self.path).query)["prefix"]
            keys = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in OBJECTS if key.startswith(prefix))
            self.answer(200, f"<ListBucketResult>{keys}<IsTruncated>false</IsTruncated></ListBucketResult>".encode())
        elif self.key() in OBJECTS:
            self.answer(200, OBJECTS[self.key()])
        else:
            self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")

    def do_PUT(self) -> None:
        OBJECTS[self.key()] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200)

    def do_DELETE(self) -> None:
        OBJECTS.pop(self.key(), None)
        self.answer(204)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
