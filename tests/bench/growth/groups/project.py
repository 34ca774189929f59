"""A project of many skills. Each but the first needs one other, so they form a binary tree; all are in `[skills]`."""

import json
from collections.abc import Iterator
from pathlib import Path

from growth.bench import Bench, User
from growth.cost import check
from growth.inputs import ARGUMENTS, PASSED, function, log_calls

TESTED_EVERY = 100  # each skill with an example costs an interpreter
ROUTED_EVERY = 20
CALLS_EACH = 20


def names_of(size: int) -> list[str]:
    return [f"s{index}" for index in range(size)]


def tree(bench: Bench, size: int, version: str) -> Path:
    for index, name in enumerate(names_of(size)):
        needs = [f"s{(index - 1) // 2}@^1"] if index else []
        function(bench.sources / version, name, version, needs, tested=index % TESTED_EVERY == 0)
    return bench.sources / version


def filled(bench: Bench, size: int) -> Path:
    return bench.kept(f"project-{size}", lambda: [tree(bench, size, "1.0.0")])


def installed(bench: Bench, size: int, kind: str) -> Iterator[User]:
    for registry in bench.registries(filled(bench, size), [kind]):
        user = bench.user(registry, is_admin=True)
        user.run("install", *names_of(size))
        yield user


def deprecate_some(admin: User, size: int) -> list[tuple[str, str]]:
    """Some leaves, each for the next. `update` makes routes of them."""
    pairs = [(f"s{size // 2 + 2 * index}", f"s{size // 2 + 2 * index + 1}") for index in range(size // ROUTED_EVERY)]
    for old, new in pairs:
        admin.run("deprecate", old, "--reason", "old", "--replacement", new)
    return pairs


def changes(bench: Bench, size: int) -> None:
    names, newer = names_of(size), tree(bench, size, "1.1.0")
    for registry in bench.registries(filled(bench, size)):
        user = bench.user(registry)
        user.time("install", "install", *names, says="Installed")
        user.has(names, "1.0.0")
        user.time("install, nothing to do", "install", says="Checked")
        log_calls(user.project, size * CALLS_EACH)
        user.time("promote", "promote", "staging", says="Promoted")
        user.has(names, "1.0.0", "staging")
        bench.user(registry, is_admin=True).publish("publish a new version of each", newer, size)
        user.time("outdated", "outdated", says="1.1.0", times=size)
        user.time("update", "update", says="→ 1.1.0", times=size)
        user.has(names, "1.1.0")
        user.time("audit", "audit", "--json", says=f'"calls": {size * CALLS_EACH}')
        user.time("remove one", "remove", names[-1], says="Removed")
        check(not user.installed(names[-1]).exists(), f"{names[-1]} to be gone")
        (user.project / "skillpkg.dev.lock").unlink()
        user.time("lock, anew", "lock", says="Locked")
        user.time("check", "check", "--json", newer, says=f'"skills": {size}')
    user.time("diff of two environments", "diff", "staging", "dev", says="1.1.0", times=size - 1, local=True)
    user.time("pack", "pack", newer, "--json", says=".tar.gz", times=size, local=True)
    tested = [it for name in names[::TESTED_EVERY] for it in ("--skill", name)]
    user.time("test, one in 100", "test", newer, *tested, "--json", says=PASSED, times=len(tested) // 2, local=True)
    user.time("cache dir", "cache", "dir", says=str(user.home), local=True)
    user.time("cache size", "cache", "size", says="iB", local=True)
    user.time("cache clean", "cache", "clean", says="Removed", local=True)


def routed(bench: Bench, size: int) -> None:
    last = f"s{size - 1}"
    for user in installed(bench, size, "disk"):

        def time(row: str, *args: str, says: str, times: int = 1, user: User = user) -> None:
            user.time(row, *args, says=says, times=times, local=True)

        routes = deprecate_some(user, size)
        time("update, which makes the routes", "update", says="→", times=len(routes))
        log_calls(user.project, size * CALLS_EACH, routes)
        time("list", "list", says="ready", times=size)
        time("list --all", "list", "--all", says="1.0.0", times=size)
        time("tree", "tree", says="1.0.0", times=size)
        time("verify", "verify", says="Verified")
        time("tools", "tools", says="work of", times=size)
        time("search --installed", "search", "--installed", last, says=f"work of {last}")
        time("stats", "stats", says="100%", times=size)
        time("audit", "audit", says="deprecated", times=len(routes))
        time("cutover", "cutover", says="100.0%", times=2 * len(routes))
        time("call", "call", last, "--args", json.dumps(ARGUMENTS), says="echoed")
        time("grant", "grant", last, "--network", says="network")
        time("cutover --percent", "cutover", routes[0][0], "--percent", "50", says="Routed")
        time("rollback", "rollback", "dev", says="Rolled back")
