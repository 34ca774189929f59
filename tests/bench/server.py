#!/usr/bin/env python3
"""Measure skillpkg-server: publishing beside npm and verdaccio, and reading beside nginx. Needs wrk and git."""

import argparse
import hashlib
import json
import os
import random
import shutil
import signal
import statistics
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import workload
from formats import Release, emit_skill, encode, write
from install import TARGET, build
from latency import HOST
from process import Command, run
from servers import free_port, new_registry, serve, serve_nginx
from tools import QUIET, find_peer

FILES_PER_CELL = 300  # all of them fit in nginx's cache of open files

# Each request is built once, so that wrk spends as little of the machine as it can.
WRK_SCRIPT = """
local requests, turn = {}, 0
function init(paths)
  for index, path in ipairs(paths) do requests[index] = wrk.format("GET", path) end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary)
  local e = summary.errors
  print(summary.requests, summary.bytes, summary.duration, e.connect + e.read + e.write + e.status + e.timeout)
end
"""

Headers = dict[str, str]


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=["publish", "read"], default=["publish", "read"])
    parser.add_argument("--publishes", type=int, default=15, help="publishes per tool; the median is reported")
    parser.add_argument("--runs", type=int, default=3, help="runs of wrk per cell; the median is reported")
    parser.add_argument("--seconds", type=int, default=2, help="the length of a run of wrk")
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=Path, default=TARGET / "bench", metavar="DIR", help="keeps peers and workload")
    parser.add_argument("--skillpkg", type=Path, metavar="DIR", help="take the two programs from here; do not build")
    args = parser.parse_args()
    if min(args.publishes, args.runs, args.seconds, args.connections) < 1:
        parser.error("--publishes, --runs, --seconds and --connections must be at least 1")
    return args


def show(header: list[str], rows: list[list[str]]) -> None:
    for cells in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def ask(url: str, headers: Headers, put: bytes | None = None) -> tuple[int, bytes]:
    request = urllib.request.Request(url, put, headers, method="PUT" if put else "GET")
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def get(url: str, headers: Headers) -> bytes:
    status, body = ask(url, headers)
    return body if status == 200 else sys.exit(f"{url} answered {status}")


def start_server(stack: ExitStack, skillpkg: Path, registry: Path, env: dict[str, str], *flags: str) -> str:
    server, port = skillpkg.with_name("skillpkg-server"), free_port()
    options = ["--listen", f"{HOST}:{port}", "--data", f"{registry}-{port}", "--log-level", "warn", *flags]
    serve(stack, [server, "--registry", registry, *options], port, "/healthz", env)
    return f"http://{HOST}:{port}"


def bearer(skillpkg: Path, url: str, env: dict[str, str]) -> Headers:
    if ask(f"{url}/registry.log", {})[0] != 401:
        sys.exit(f"{url} does not ask for a token")
    token = run([skillpkg, "token", "--registry", url], Path(env["HOME"]), env).stdout.strip()
    return {"Authorization": f"Bearer {token}"}


def start_verdaccio(stack: ExitStack, verdaccio: Path, home: Path) -> tuple[str, dict[str, str]]:
    """Return the URL of an empty registry with no uplinks, and the variables of a user who is logged in to it."""
    port = free_port()
    url, env = f"http://{HOST}:{port}", {"PATH": os.environ["PATH"], "HOME": str(home), **QUIET}
    config = {
        "storage": "storage",
        "auth": {"htpasswd": {"file": "htpasswd"}},
        "security": {"api": {"jwt": {"sign": {"expiresIn": "1d"}}}},  # or every request runs bcrypt
        "uplinks": {},
        "packages": {"**": {"access": "$all", "publish": "$authenticated"}},
        "web": {"enable": False},
        "log": {"type": "stdout", "level": "error"},
    }
    write(home / "config.yaml", encode(config))
    command: Command = [verdaccio, "--config", home / "config.yaml", "--listen", f"{HOST}:{port}"]
    serve(stack, command, port, "/-/ping", {**env, "NODE_ENV": "production", "NODE_NO_WARNINGS": "1"})
    user = encode({"name": "publisher", "password": os.urandom(16).hex()})
    _, login = ask(f"{url}/-/user/org.couchdb.user:publisher", {"Content-Type": "application/json"}, user)
    write(home / ".npmrc", f"registry={url}/\n//{HOST}:{port}/:_authToken={json.loads(login)['token']}\n".encode())
    return url, env


def emit_npm_folder(folder: Path, release: Release) -> None:
    manifest = {"name": release.name, "version": release.version, "description": release.description}
    for path, data in {"package.json": encode({**manifest, "dependencies": release.carets}), **release.files}.items():
        write(folder / path, data)


def check_verdaccio(url: str, release: Release) -> None:
    dist = json.loads(get(f"{url}/{release.name}", {}))["versions"][release.version]["dist"]
    if hashlib.sha1(get(dist["tarball"], {})).hexdigest() != dist["shasum"]:
        sys.exit(f"verdaccio does not hold {release.name}")


def check_skillpkg(skillpkg: Path, url: str, env: dict[str, str], project: Path, releases: list[Release]) -> None:
    """Install every release, with a cache that holds nothing of the publisher's, and compare the files."""
    pins = "".join(f'{release.name} = "={release.version}"\n' for release in releases)
    write(project / "skillpkg.toml", f'agents = []\n[registries]\ndefault = "{url}"\n[skills]\n{pins}'.encode())
    token = bearer(skillpkg, url, env)["Authorization"].removeprefix("Bearer ")
    run([skillpkg, "install"], project, {**env, "SKILLPKG_HOME": str(project / "home"), "SKILLPKG_TOKEN": token})
    for release in releases:
        for path, data in release.files.items():
            if (project / ".skillpkg/dev" / release.name / path).read_bytes() != data:
                sys.exit(f"skillpkg-server does not hold {release.name}/{path}")


def measure_publishes(args: argparse.Namespace, skillpkg: Path, scratch: Path) -> None:
    npm, verdaccio = find_peer("npm", args.work), find_peer("verdaccio", args.work)
    releases = [release for (release,) in workload.packages(args.seed, args.publishes + 1, versions=1)]
    theirs, ours = [], []
    with ExitStack() as stack:
        npm_url, npm_env = start_verdaccio(stack, verdaccio, scratch / "verdaccio")
        registry, env = new_registry(skillpkg, scratch / "publisher")
        url = start_server(stack, skillpkg, registry, env)
        versions = [run([tool, "--version"], scratch, npm_env).stdout.strip() for tool in (npm, verdaccio)]
        for release in releases:
            emit_npm_folder(scratch / "npm" / release.name, release)
            emit_skill(scratch, release)
        os.sync()  # or the first flush pays for the set-up
        for release in releases:
            theirs.append(run([npm, "publish"], scratch / "npm" / release.name, npm_env).wall_ms)
            folder = scratch / "skills" / release.name / release.version
            ours.append(run([skillpkg, "publish", "--registry", url], folder, env).wall_ms)
            check_verdaccio(npm_url, release)
        check_skillpkg(skillpkg, url, env, scratch / "project", releases)
    peer, own = statistics.median(theirs[1:]), statistics.median(ours[1:])  # 0 warms up
    header = [
        f"median ms of {args.publishes}",
        "npm {} to verdaccio {}".format(*versions),
        "skillpkg",
        "npm / skillpkg",
    ]
    show(header, [["publish one skill", f"{peer:.1f}", f"{own:.1f}", f"{peer / own:.1f}"]])


def requests_per_second(args: argparse.Namespace, url: str, headers: Headers, files: dict[str, bytes]) -> float:
    """Compare every file with its answer, which also warms the server's caches, then ask for them in turn."""
    for path, data in files.items():
        if get(url + path, headers) != data:
            sys.exit(f"{url}{path} has the wrong bytes")
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        print(WRK_SCRIPT, file=script, flush=True)
        options = ["-t1", f"-c{args.connections}", f"-d{args.seconds}s", "-s", script.name]
        options += [f"-H{name}: {value}" for name, value in headers.items()]
        report = run(["wrk", *options, url, "--", *files], args.work, {"PATH": os.environ["PATH"]}).stdout
    requests, received, microseconds, errors = map(float, report.splitlines()[-1].split())
    if errors or not requests or received / requests < 0.98 * statistics.mean(map(len, files.values())):
        sys.exit(f"{url} failed under load:\n{report}")
    return requests / microseconds * 1e6


def measure_reads(args: argparse.Namespace, skillpkg: Path, scratch: Path) -> None:
    registry, env = new_registry(skillpkg, scratch / "reader")
    skills, checkout = workload.for_install(args.work, args.seed) / "skills", scratch / "checkout"
    run([skillpkg, "publish", skills, "--registry", registry], scratch, env)
    run(["git", "clone", registry, checkout], scratch, env)
    rows = []
    with ExitStack() as stack:
        port = free_port()
        serve_nginx(stack, scratch / "nginx", port, f'root "{checkout}";', "/registry.log")
        public = start_server(stack, skillpkg, registry, env, "--public")
        private = start_server(stack, skillpkg, registry, env)
        servers = [(f"http://{HOST}:{port}", {}), (public, {}), (private, bearer(skillpkg, private, env))]
        for kind, folder in ("logs", "index"), ("tarballs", "packages"):
            chosen = random.Random(args.seed).sample(sorted(checkout.glob(f"{folder}/*/*")), FILES_PER_CELL)
            files = {f"/{file.relative_to(checkout)}": file.read_bytes() for file in chosen}
            turns = [[requests_per_second(args, *server, files) for server in servers] for _ in range(args.runs)]
            nginx, *ours = map(statistics.median, zip(*turns, strict=True))
            label = f"{kind}, {statistics.mean(map(len, files.values())) / 1000:.1f} kB"
            rows.append([label, *(f"{rate:,.0f}" for rate in (nginx, *ours)), *(f"{it / nginx:.2f}" for it in ours)])
    show(["requests a second", "nginx", "skillpkg", "with tokens", "skillpkg / nginx", "with tokens / nginx"], rows)


def main() -> None:
    args = parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind, so that the servers and the scratch folder go too
    if "read" in args.scenarios and not shutil.which("wrk"):
        sys.exit("wrk is not installed")
    args.work = args.work.resolve()
    args.work.mkdir(parents=True, exist_ok=True)
    skillpkg = (args.skillpkg or build()).resolve() / "skillpkg"
    with tempfile.TemporaryDirectory(prefix="run-", dir=args.work) as scratch:
        if "publish" in args.scenarios:
            measure_publishes(args, skillpkg, Path(scratch))
        if "read" in args.scenarios:
            measure_reads(args, skillpkg, Path(scratch))


if __name__ == "__main__":
    main()
