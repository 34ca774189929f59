"""A registry of many skills: work on one of them, and work on all."""

import json
from collections.abc import Iterator
from pathlib import Path

from growth.bench import Bench, User, git_host
from growth.cost import check
from growth.groups import routes
from growth.inputs import skill
from process import run

BATCH = 10_000  # skills in one publish
FLAT = "install one, first contact", "install another", "publish one"


def filled(bench: Bench, size: int) -> Path:
    def batches() -> Iterator[Path]:
        for start in range(0, size, BATCH):
            for index in range(start, min(start + BATCH, size)):
                skill(bench.sources / "batch", f"s{index}")
            yield bench.sources / "batch"

    return bench.kept(f"registry-{size}", batches)


def everyday(bench: Bench, size: int) -> None:
    newcomer = skill(bench.sources, "newcomer", needs=["s1@^1"])
    for registry in bench.registries(filled(bench, size)):
        user, server = bench.user(registry, is_admin=True), registry.server
        if server:
            routes.first_search(server)
        user.time(FLAT[0], "install", "s1", says="s1")
        user.time(FLAT[1], "install", "s2", says="s2")
        user.has(["s1", "s2"], "1.0.0")
        user.time("info", "info", "s3", says="1.0.0")
        user.publish(FLAT[2], newcomer, 1)
        user.time("install, a mistyped name", "install", "newcomr", says="no skill", fails=True)
        user.time("search, first", "search", "newcomer", says="work of newcomer")
        user.time("search again", "search", "s42", says="work of s42")
        user.time("info --dependents", "info", "s1", "--dependents", says="newcomer")
        user.time("check", "check", "--json", newcomer, says='"registry_checked": true')
        if server:
            routes.reads(server, user, size)
            token = user.time("token mint", "token", "mint", says="ey")
            routes.catalog(server, token)
            user.time("token revoke", "token", "revoke", token, says="Revoked")
        user.time("yank", "yank", "s4@1.0.0", says="Yanked")
        user.time("deprecate", "deprecate", "s5", "--reason", "old", "--replacement", "s6", says="Deprecated")
        if server:
            server.time(f"{routes.WELL_KNOWN}, after a write", says='"archive"', times=size, once=True)
        members(user)
        user.time("registry trust", "registry", "trust", says="holds all that you have seen")
        user.time("registry forget", "registry", "forget", says="Forgot")
    alone(user)


def members(admin: User) -> None:
    key = admin.bench.user(admin.registry).run("key", "show")
    admin.time("member add", "member", "add", "publisher", "--key", key, says="Added")
    admin.time("member list", "member", "list", says="publisher")
    admin.time("owner add", "owner", "add", "s7", "publisher", says="publisher")
    admin.time("owner list", "owner", "list", "s7", says="publisher")
    admin.time("owner remove", "owner", "remove", "s7", "publisher", "--json", says="owners")
    check("publisher" not in admin.run("owner", "list", "s7"), "the owner to be gone")


def alone(user: User) -> None:
    """The commands that have no input to grow with."""
    user.time("init", "init", "--project", user.bench.folder(), says="skillpkg.toml", local=True)
    user.time("new", "new", "fresh", says="fresh", local=True)
    user.time("registry init", "registry", "init", user.bench.folder(), says="Created", local=True)
    user.time("key show", "key", "show", says="ssh-ed25519", local=True)
    user.time("completions", "completions", "bash", says="cutover", local=True)
    user.time("man", "man", user.bench.folder(), says="Wrote", local=True)


def whole(bench: Bench, size: int) -> None:
    for registry in bench.registries(filled(bench, size)):
        admin = bench.user(registry, is_admin=True)
        if registry.server:
            admin.run("search", "s1")  # waits for the server's index
        audit = admin.time("registry verify", "registry", "verify", "--json", says='"faults": []')
        check(json.loads(audit)["releases"] == size, "every release to be verified")
        admin.run("member", "add", "publisher", "--key", bench.user(registry).run("key", "show"))
        admin.time("member revoke", "member", "revoke", "publisher", says="Revoked")
        if registry.kind == "disk":
            run(["git", "init", "--bare", "--initial-branch=main"], host := bench.folder(), admin.env)
            admin.time("registry push", "registry", "push", git_host(host), says="Pushed")
