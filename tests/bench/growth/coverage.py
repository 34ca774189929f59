"""Every command and route that there is, so that a new one cannot go untimed."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from growth.cost import LOCAL, SERVER, check
from install import REPOSITORY
from process import run

ROUTERS = {SERVER: "index-server/src", LOCAL: "crates/runtime/src/serve"}


def commands(skillpkg: Path, *parent: str) -> Iterator[str]:
    listing = run([skillpkg, *parent, "--help"], REPOSITORY, {}).stdout.partition("\nCommands:\n")[2]
    for name in re.findall(r"^  (\w\S*)", listing.partition("\n\n")[0], re.MULTILINE):
        if name != "help":
            yield " ".join(["skillpkg", *parent, name])
            yield from commands(skillpkg, *parent, name)


def rust(*patterns: str) -> str:
    return "".join(path.read_text() for pattern in patterns for path in REPOSITORY.glob(f"{pattern}/**/*.rs"))


def routes() -> Iterator[str]:
    constants = dict(re.findall(r'const (\w+): &str = "([^"]*)"', rust("crates/*/src")))
    for column, folder in ROUTERS.items():
        found = re.findall(r'\.route\(\s*(?:&format!\("([^"]+)"|"([^"]+)"|(\w+))', rust(folder))
        check(found, f"routes in {folder}")
        for formatted, literal, constant in found:
            yield f"{column} {formatted.format_map(constants) or literal or constants[constant]}"


def untimed(skillpkg: Path, timed: Iterable[str]) -> list[str]:
    listed = list(commands(skillpkg))
    check(listed, "commands in `skillpkg --help`")
    return sorted({*listed, *routes()} - set(timed))
