"""One large skill."""

import filecmp
import json
import random
from pathlib import Path

from formats import write
from growth import mcp
from growth.bench import Bench, User
from growth.cost import check
from growth.groups.routes import WELL_KNOWN, package
from growth.inputs import ARGUMENTS, PASSED, function


def megabytes(bench: Bench, size: int) -> None:
    source = function(bench.sources, "bulk", tested=True)
    write(source / "noise.bin", random.Random(1).randbytes(size * 1_000_000))
    round_trip(bench, source)


def files(bench: Bench, size: int) -> None:
    source = function(bench.sources, "bulk", tested=True)
    for index in range(size - 3):
        write(source / f"part{index % 50}/note{index}.md", f"Note {index}.\n".encode() * 20)
    round_trip(bench, source)


def round_trip(bench: Bench, source: Path) -> None:
    paths = [str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()]
    for registry in bench.registries():
        bench.user(registry, is_admin=True).publish("publish", source, 1)
        user = bench.user(registry)
        user.time("install", "install", "bulk", says="bulk")
        same = filecmp.cmpfiles(source, user.installed("bulk"), paths, shallow=False)[0]
        check(len(same) == len(paths), "the installed files to be the published ones")
        if server := registry.server:
            package(server, user)
            server.time("GET /skills/{name}, first", "bulk", says="Steps.", once=True)
            server.time(f"{WELL_KNOWN}, first", says='"skills"', once=True)
    use(user, len(paths))
    user.time("check --offline", "check", "--offline", "--json", source, says='"skills": 1', local=True)
    user.time("test", "test", "--json", source, says=PASSED, local=True)
    user.time("pack", "pack", source, says="bulk-1.0.0.tar.gz", local=True)


def use(user: User, count: int) -> None:
    user.time("install, nothing to do", "install", "--offline", says="Checked", local=True)
    user.time("verify", "verify", says="Verified", local=True)
    user.time("list", "list", says="ready", local=True)
    user.time("call", "call", "bulk", "--args", json.dumps(ARGUMENTS), says="echoed", local=True)
    with mcp.served(user) as client:
        client.initialize()
        client.time("tools/call, first", {"name": "bulk", "arguments": ARGUMENTS}, "echoed", once=True)
        client.time("skills/get", {"uri": "skill://bulk/SKILL.md"}, "sha256:", count)
        client.time("resources/read", {"uri": "skill://bulk/SKILL.md"}, "Steps.")
