"""The skills as a user gets them: published, installed, and called through the built program."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from catalog import ROOT

PROGRAM = Path(os.environ.get("CARGO_TARGET_DIR", ROOT.parent / "target")).resolve() / "debug/skillpkg"


class Project:
    def __init__(self, folder):
        self.folder = folder
        variables = {name: value for name, value in os.environ.items() if not name.startswith("SKILL")}
        self.variables = {**variables, "SKILLPKG_HOME": str(folder / "home")}

    def run(self, *arguments, check=True):
        done = subprocess.run([PROGRAM, *arguments], cwd=self.folder, env=self.variables, capture_output=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    def call(self, name, **arguments):
        return json.loads(self.run("call", name, "--args", json.dumps(arguments), check=False))

    def profile(self, content, **arguments):
        (self.folder / "table.csv").write_bytes(content)
        return self.call("csv_profile", csv_path="table.csv", **arguments)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.run("publish", ROOT)
    project.run("install", "csv_profile", "run_python", "web_extract")
    return project


def test_a_table_reads_the_same_however_it_was_saved(project):
    clean = project.profile(b'code,price\n007,1.5\n"a,b",2\n')["data"]
    assert [column["type"] for column in clean["columns"]] == ["text", "number"]
    assert clean["columns"][1]["sum"] == 3.5
    assert project.profile(b'\xef\xbb\xbfcode, price\r\n007 ,1.5\r\n\r\n "a,b" ,2,\r\n,')["data"] == clean
    for delimiter in ";\t|":
        table = "code_price\n007_1.5\na,b_2".replace("_", delimiter)
        assert project.profile(table.encode(), delimiter=delimiter)["data"] == clean


@pytest.mark.parametrize("content", [b"", b"a\n1,2", b'a\n"open', b'a\n"x"y', b"a\n\xff", b" " * 10**6 + b'"'], ids=len)
def test_a_broken_table_is_refused(project, content):
    assert project.profile(content)["error"]["code"] == "CSV_UNREADABLE"


def test_code_runs_only_once_granted_and_stays_confined(project):
    assert project.call("run_python", code="print(1)")["error"]["code"] == "PERMISSION_DENIED"
    project.run("grant", "run_python")
    assert project.call("run_python", code="print('库' * 2)")["data"]["stdout"] == "库库\n"
    assert len(project.call("run_python", code="print('x' * 10**7)")["data"]["stdout"]) == 32 * 2**10
    assert project.call("run_python", code="while True: print(1)", timeout_s=0.2)["error"]["code"] == "TIME_LIMIT"
    settings = str(project.folder / "skillpkg.toml")
    assert "PermissionError" in project.call("run_python", code=f"open({settings!r})")["data"]["stderr"]


def test_a_fetch_without_the_network_names_the_grant(project):
    with (project.folder / "skillpkg.toml").open("a") as settings:
        settings.write('\n[grants.web_extract]\nlevel = "medium"\n')
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        error = project.call("web_extract", url=url, allow_private=True)["error"]
    assert error["code"] == "PERMISSION_DENIED"
    assert "--network" in error["hint"]
