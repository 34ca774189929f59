"""Where each package manager comes from, and how it is set up and driven."""

import json
import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from process import run

PEERS = ["uv", "bun", "pnpm", "npm"]
QUIET = {
    "DO_NOT_TRACK": "1",
    "DISABLE_TELEMETRY": "1",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
    "pnpm_config_update_notifier": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


def find_peer(name: str, work: Path) -> Path:
    """Return a peer's executable, installing it under `work` if missing. npm is the system's."""
    npm = shutil.which("npm")
    if name != "uv" and not npm:
        sys.exit(f"{name} needs npm on PATH")
    if name == "npm":
        return Path(str(npm))
    prefix = work / "peers" / name
    binary = prefix / ("bin/uv" if name == "uv" else f"node_modules/.bin/{name}")
    if not binary.exists():
        pip = [sys.executable, "-m", "pip", "install", "--target"]
        installer = pip if name == "uv" else [str(npm), "install", "--prefix"]
        run([*installer, prefix, name], work, {**os.environ, **QUIET})
    return binary


@dataclass
class Tool:
    """How to drive one package manager. Paths are relative to its project folder."""

    binary: Path
    project: dict[str, str]  # file name -> content
    commands: dict[str, str]  # "install", "locked" and "resolve"
    lock: str
    target: str
    installed: str  # glob under `target` matching one SKILL.md per package
    env: dict[str, str] = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)  # untimed, whenever `target` is missing


def describe(name: str, binary: Path, url: str, roots: list[str], home: Path, link_mode: str | None) -> Tool:
    """Every tool keeps all its downloads and metadata under `home`/cache."""
    cache = str(home / "cache")
    if name == "skillpkg":
        toml = f'agents = []\n[registries]\ndefault = "{url}"\n[skills]\n' + "".join(f'{r} = "^1"\n' for r in roots)
        install = f"install --link-mode {link_mode}" if link_mode else "install"
        commands = {"install": install, "locked": f"{install} --locked", "resolve": "lock"}
        env = {"SKILLPKG_HOME": str(home)}
        return Tool(binary, {"skillpkg.toml": toml}, commands, "skillpkg.dev.lock", ".skillpkg/dev", "*/SKILL.md", env)
    if name == "uv":
        needs = json.dumps([f"{root}>=1,<2" for root in roots])
        toml = f'[project]\nname = "bench"\nversion = "0"\nrequires-python = ">=3.11"\ndependencies = {needs}\n'
        commands = {"install": "sync", "locked": "sync --frozen", "resolve": "lock"}
        env = {"UV_CACHE_DIR": cache, "UV_DEFAULT_INDEX": f"{url}/simple", "UV_PYTHON_DOWNLOADS": "never"}
        setup = [f"venv --python {Path(sys.executable).resolve()}", "pip list"]  # caches the interpreter query too
        installed = "lib/*/site-packages/*/SKILL.md"
        return Tool(binary, {"pyproject.toml": toml}, commands, "uv.lock", ".venv", installed, env, setup)
    manifest = {"name": "bench", "private": True, "dependencies": dict.fromkeys(roots, "^1")}
    project = {"package.json": json.dumps(manifest), ".npmrc": f"registry={url}/\n"}
    commands = {"install": "install", "locked": "install --frozen-lockfile", "resolve": "install --lockfile-only"}
    if name == "bun":
        env = {"BUN_INSTALL_CACHE_DIR": cache}
        return Tool(binary, project, commands, "bun.lock", "node_modules", "*/SKILL.md", env)
    if name == "pnpm":
        env = {
            "XDG_CACHE_HOME": cache,
            "XDG_DATA_HOME": cache,
            "pnpm_config_minimum_release_age": "0",
            "pnpm_config_trust_lockfile": "true",  # or locked installs fetch all metadata again
        }
        installed = ".pnpm/pkg_*/node_modules/*/SKILL.md"
        return Tool(binary, project, commands, "pnpm-lock.yaml", "node_modules", installed, env)
    commands = {"install": "install", "locked": "ci", "resolve": "install --package-lock-only"}
    return Tool(
        binary, project, commands, "package-lock.json", "node_modules", "*/SKILL.md", {"npm_config_cache": cache}
    )
