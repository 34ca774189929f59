"""Generate one seeded package graph as npm tarballs, wheels and skill folders.

Layout of the install workload:
    skills/<name>/<version>/      skill folders
    packuments/<name>             npm metadata; tarball URLs start with BASE_URL
    static/tarballs/              npm tarballs
    static/simple/<name>/         PEP 691 index.json and PEP 503 index.html
    static/wheels/                wheels and their PEP 658 .metadata files
    workload.json                 root sets and their closures; written last
"""

import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from formats import Files, Release, emit_package, emit_skill, encode, write

SIZES = (1, 20, 200)
PUBLISHED_SKILLS = 1000

Graph = dict[str, list[str]]


class Writer:
    """Prose and code from a Zipf-weighted vocabulary; gzip shrinks it about threefold."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        syllables = [c + v for c in "bcdfglmnprstv" for v in "aeiou"]
        self.words = ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(1500)]
        self.weights = list(itertools.accumulate(1 / (i + 1) for i in range(len(self.words))))

    def text(self, path: str, size: int) -> str:
        template = (
            "def {}_{}({}, {}):\n    return {}.{}({})\n\n"
            if path.endswith(".py")
            else "The {} {} {} of {} {} and {} {} {}, {} {}.\n"
        )
        slots, lines, total = template.count("{}"), [], 0
        while total < size:
            words = self.rng.choices(self.words, cum_weights=self.weights, k=slots)
            lines.append(template.format(*words))
            total += len(lines[-1])
        return "".join(lines)

    def files(self, name: str, version: str) -> Files:
        paths = ["SKILL.md", "scripts/main.py", "scripts/util.py", "scripts/check.py"]
        paths += ["references/guide.md", "references/api.md"]
        paths.append(self.rng.choice(["references/notes.md", "assets/template.md"]))
        texts = {p: f"# {name} {version}\n" + self.text(p, self.rng.randint(1400, 10000)) for p in paths}
        header = f"---\nname: {name}\ndescription: Benchmark package {name}.\n---\n"
        texts["SKILL.md"] = header + texts["SKILL.md"]
        return {path: text.encode() for path, text in texts.items()}


def levels(graph: Graph, roots: list[str]) -> dict[str, int]:
    """Map every package reachable from the roots to its distance; roots are level 1."""
    found = dict.fromkeys(roots, 1)
    queue = list(roots)
    for name in queue:
        for dependency in graph[name]:
            if dependency not in found:
                found[dependency] = found[name] + 1
                queue.append(dependency)
    return found


def root_set(graph: Graph, size: int) -> dict[str, Any]:
    """Greedily pick the roots that grow the closure most without passing `size`."""
    reach = {name: set(levels(graph, [name])) for name in graph}
    roots: list[str] = []
    closure: set[str] = set()
    while fits := [n for n in graph if n not in closure and len(closure | reach[n]) <= size]:
        roots.append(max(fits, key=lambda n: len(closure | reach[n])))
        closure |= reach[roots[-1]]
    return {"roots": sorted(roots), "closure": sorted(closure), "depth": max(levels(graph, roots).values())}


def packages(seed: int, count: int, versions: int) -> Iterator[list[Release]]:
    """All versions of a package need the same names, so every resolver picks the same set."""
    rng = random.Random(seed)
    writer = Writer(rng)
    names = [f"pkg_{i:03d}" for i in range(count)]
    graph = {n: sorted(rng.sample(names[:i], min(i, rng.randint(0, 3)))) for i, n in enumerate(names)}
    for name in names:
        releases = []
        for minor in range(versions):
            version = f"1.{minor}.0"
            needs = {dependency: rng.randint(0, minor) for dependency in graph[name]}
            releases.append(Release(name, version, needs, writer.files(name, version)))
        yield releases


def for_install(work: Path, seed: int) -> Path:
    """The folder of 300 packages in 5 versions and every format, generated on first use."""
    out = work / f"workload-{seed}"
    if not (out / "workload.json").exists():
        graph: Graph = {}
        for releases in packages(seed, count=300, versions=5):
            emit_package(out, releases)
            graph[releases[0].name] = list(releases[0].needs)
        write(out / "workload.json", encode({size: root_set(graph, size) for size in SIZES}))
    return out


def for_publish(work: Path, seed: int) -> Path:
    """The folder of skills to publish, of the same shape but in one version, generated on first use."""
    out = work / f"publish-{seed}"
    if not (out / "complete").exists():
        for (release,) in packages(seed, count=PUBLISHED_SKILLS, versions=1):
            emit_skill(out, release)
        write(out / "complete", b"")
    return out / "skills"
