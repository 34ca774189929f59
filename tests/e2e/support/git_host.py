"""Serves the repositories in a folder through `git http-backend`, on loopback, to those who know the password.

The path of each request that is let in is added to `requests` in that folder.
"""

import base64
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(sys.argv[1])
AUTHORIZATION = "Basic " + base64.b64encode(sys.argv[2].encode()).decode()


class Handler(BaseHTTPRequestHandler):
    def body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def do_GET(self) -> None:
        body = self.body()
        if self.headers.get("Authorization") != AUTHORIZATION:
            self.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        with (ROOT / "requests").open("a") as requests:
            print(self.path, file=requests)
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(ROOT),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "member",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        reply = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True, check=False)
        first_line = reply.stdout.split(b"\r\n", 1)[0]
        status = first_line.removeprefix(b"Status: ") if first_line.startswith(b"Status: ") else b"200 OK"
        self.wfile.write(b"HTTP/1.0 " + status + b"\r\n" + reply.stdout)

    def do_POST(self) -> None:
        self.do_GET()


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
