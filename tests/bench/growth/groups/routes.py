"""The routes of skillpkg-server, on a registry of the skills `s0`, `s1`…"""

import hashlib
import struct
from dataclasses import replace

from growth.bench import User
from growth.cost import SERVER, check
from growth.inputs import locked
from growth.web import Web

SKILL_LOG = "GET /index/{shard}/{file}"
WELL_KNOWN = "GET /.well-known/agent-skills/index.json"


def package(server: Web, user: User) -> tuple[str, bytes]:
    """The digest and the tarball of the first skill that `user` has locked."""
    digest = locked(user.project)[0]["digest"].removeprefix("sha256:")
    tarball = server.time("GET /packages/{shard}/{file}", digest[:2], digest, says="application/gzip").body
    check(hashlib.sha256(tarball).hexdigest() == digest, "the tarball to match its digest")
    return digest, tarball


def log_path(name: str) -> tuple[str, str]:
    return hashlib.sha256(name.encode()).hexdigest()[:2], f"{name}.log"


def query(*frames: tuple[bytes, bytes]) -> bytes:
    """A stream of frames that have a tag and a label, and no body."""
    ended = [*frames, (b".", b"")]
    return b"skillpkg\x01" + b"".join(tag + struct.pack(">BI", len(label), 0) + label for tag, label in ended)


def first_search(server: Web) -> None:
    """It waits for the index, which then no longer competes with what is timed."""
    row = "GET /api/v1/search?q=s42, with the start"
    server.time(row, says="work of s42", once=True)
    costs = server.record.costs[row]
    costs[SERVER] = replace(costs[SERVER], cpu_ms=server.meter.cpu_ms())


def reads(server: Web, user: User, size: int) -> None:
    """`user` has installed `s1`."""
    digest, tarball = package(server, user)
    server.time("GET /healthz", says='"ok"')
    server.time("GET /registry.log", says="admin")
    server.time(SKILL_LOG, *log_path("s1"), says=digest)
    server.time(
        "POST /api/v1/fetch", body=query((b"L", b""), (b"L", b"s1"), (b"T", bytes.fromhex(digest))), says=tarball
    )
    server.time("GET /api/v1/names", says='"s', times=size)
    server.time("GET /api/v1/search?q=s42", says="work of s42")
    server.time("GET /api/v1/search?q=work, which all match", says="work of", times=20)
    twin = {"name": "s42x", "description": "Does the work of s42.", "keywords": []}
    server.time("POST /api/v1/similar", body={"skills": [twin]}, says='"s42"')
    server.time("GET /api/v1/dependents/{name}", "s1", says="newcomer")
    server.time("GET /metrics", says="skillpkg_request_seconds")
    server.time(f"{WELL_KNOWN}, first", says='"archive"', times=size, once=True)
    server.time(WELL_KNOWN, says='"archive"', times=size)


def catalog(server: Web, token: str) -> None:
    server.time("GET /", says="work of", times=20)
    server.time("GET /?q=s42", says="work of s42")
    server.time("GET /skills/{name}", "s1", says="work of s1")
    server.time("GET /catalog.css", says="color")
    server.time("GET /catalog.svg", says="<svg")
    form, body = {"Content-Type": "application/x-www-form-urlencoded"}, f"token={token}".encode()
    server.time("POST /", body=body, headers=form, status=303, says="HttpOnly")
    server.time("POST /skills/{name}", "s1", body=body, headers=form, status=303, says="HttpOnly")
    server.time("POST /sign-out", status=303, says="Max-Age=0")
