"""Skills with many versions."""

from collections.abc import Iterator
from pathlib import Path

from growth.bench import Bench
from growth.groups.routes import SKILL_LOG, log_path
from growth.inputs import skill


def versions(bench: Bench, size: int) -> None:
    for minor in range(size):
        skill(bench.sources / "old", "many", f"1.{minor}.0")
    newest, following = f"1.{size - 1}.0", f"1.{size}.0"
    for registry in bench.registries():
        admin, user = bench.user(registry, is_admin=True), bench.user(registry)
        admin.publish("publish all", bench.sources / "old", size)
        user.time("install", "install", "many", says=newest)
        user.has(["many"], newest)
        user.time("install, nothing to do", "install", says="Checked")
        user.time("info", "info", "many", says=newest)
        user.time("diff of two releases", "diff", "many@1.0.0", f"many@{newest}", says="skill.json")
        admin.publish("publish one more", skill(bench.sources, "many", following), 1)
        user.time("outdated", "outdated", says=following)
        user.time("update", "update", says=following)
        user.has(["many"], following)
        admin.time("yank", "yank", "many@1.1.0", says="Yanked")
        admin.time("deprecate", "deprecate", "many@<1.9", "--reason", "old", says="Deprecated")
        if server := registry.server:
            server.time(SKILL_LOG, *log_path("many"), says="\n", times=size)
            server.time("GET /skills/{name}", "many", says=following)


def backtrack(bench: Bench, size: int) -> None:
    """Each version of five chained skills pins the next, and only the oldest chain agrees with `anchor` on `base`."""
    chain = [f"link{index}" for index in range(5)] + ["base"]

    def batches() -> Iterator[Path]:
        for minor in range(size):
            for index, name in enumerate(chain):
                needs = [f"{it}@=1.{minor}.0" for it in chain[index + 1 : index + 2]]
                skill(bench.sources / "all", name, f"1.{minor}.0", needs)
            skill(bench.sources / "all", "anchor", f"1.{minor}.0", ["base@=1.0.0"])
        yield bench.sources / "all"

    for registry in bench.registries(bench.kept(f"backtrack-{size}", batches)):
        user = bench.user(registry)
        user.time("install", "install", "link0", "anchor", says="anchor")
        user.has(chain, "1.0.0")
        user.has(["anchor"], f"1.{size - 1}.0")
        impossible = "install", "link0@^1.1", "anchor"
        bench.user(registry).time("install, no solution", *impossible, says="no set of versions", fails=True)
