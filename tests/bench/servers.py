"""The registries: nginx for the peers, and skillpkg-server."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from formats import BASE_URL, write
from latency import HOST, front_url
from process import Command, run

NGINX_CONF = """
daemon off; worker_processes auto; pid nginx.pid; %(user)s
events { worker_connections 1024; }
http {
  access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000;
  open_file_cache max=500; types {}
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {
    listen %(host)s:%(port)d backlog=1024;
    default_type application/octet-stream;
    add_header Cache-Control "public, max-age=31536000, immutable";
    %(locations)s
  }
}
"""
PEER_LOCATIONS = """
location /wheels/ { root "%(static)s"; }
location ~ \\.tgz$ { root "%(static)s/tarballs"; }
location /simple/ {
  root "%(static)s"; index index.json; default_type application/vnd.pypi.simple.v1+json;
  add_header Cache-Control "public, max-age=600";
}
location / {
  root packuments; default_type application/json;
  add_header Cache-Control "public, max-age=300";
}
"""


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def serve(stack: ExitStack, argv: Command, port: int, probe: str, env: dict[str, str] | None = None) -> None:
    """Start a server that stops with `stack`, and wait until `probe` answers 200."""
    process = stack.enter_context(subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL))
    stack.callback(process.terminate)
    deadline = time.monotonic() + 30
    while process.poll() is None and time.monotonic() < deadline:
        connection = http.client.HTTPConnection(HOST, port, timeout=5)
        try:
            connection.request("GET", probe)
            if connection.getresponse().status == 200:
                return
        except OSError:
            pass
        finally:
            connection.close()
        time.sleep(0.05)
    sys.exit(f"{argv[0]} did not become ready")


def serve_nginx(stack: ExitStack, prefix: Path, port: int, locations: str, probe: str) -> None:
    nginx = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin") or sys.exit("nginx is not installed")
    user = "user root;" if os.geteuid() == 0 else ""  # workers must be able to read --work
    conf = NGINX_CONF % {"user": user, "host": HOST, "port": port, "locations": locations}
    write(prefix / "nginx.conf", conf.encode())
    serve(stack, [nginx, "-p", prefix, "-c", "nginx.conf", "-e", "stderr"], port, probe)


def start_nginx(stack: ExitStack, data: Path, prefix: Path, rtt_ms: float) -> str:
    port = free_port()
    url = front_url(port, rtt_ms)
    for source in (data / "packuments").iterdir():
        text = source.read_text().replace(BASE_URL, url)
        write(prefix / "packuments" / source.name, text.encode())
    serve_nginx(stack, prefix, port, PEER_LOCATIONS % {"static": data / "static"}, "/pkg_000")
    return url


def new_registry(skillpkg: Path, home: Path) -> tuple[Path, dict[str, str]]:
    """Make an empty registry under a new `home`; return it and the variables of its admin."""
    home.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "SKILLPKG_HOME": str(home)}
    run([skillpkg, "registry", "init", home / "registry"], home, env)
    return home / "registry", env


def start_skillpkg(stack: ExitStack, skillpkg: Path, data: Path, home: Path, rtt_ms: float) -> str:
    registry, env = new_registry(skillpkg, home)
    run([skillpkg, "publish", data / "skills", "--registry", registry], home, env)
    server, port = skillpkg.with_name("skillpkg-server"), free_port()
    serve(stack, [server, "--registry", registry, "--listen", f"{HOST}:{port}", "--public"], port, "/healthz", env)
    return front_url(port, rtt_ms)
