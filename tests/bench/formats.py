"""Write a package as skill folders, npm tarballs and wheels, with the metadata that each registry serves."""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BASE_URL = "http://registry.invalid"  # whoever serves the packuments replaces this
PUBLISHED = "2020-01-01T00:00:00.000Z"  # old enough for any minimum-age policy

Files = dict[str, bytes]


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    needs: dict[str, int]  # dependency -> lowest accepted minor of major 1
    files: Files  # everything except the manifest, which differs per format

    @property
    def description(self) -> str:
        return f"Benchmark package {self.name}."

    @property
    def carets(self) -> dict[str, str]:
        return {n: f"^1.{minor}" if minor else "^1" for n, minor in self.needs.items()}


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def encode(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def emit_skill(out: Path, release: Release) -> None:
    manifest = {
        "skill_id": release.name,
        "version": release.version,
        "kind": "library",
        "description": release.description,
        "dependencies": {"skills": release.carets},
    }
    for path, data in {"skill.json": encode(manifest), **release.files}.items():
        write(out / "skills" / release.name / release.version / path, data)


def emit_tarball(out: Path, release: Release) -> dict[str, Any]:
    """Write the tarball and return its packument entry."""
    manifest = {
        "name": release.name,
        "version": release.version,
        "description": release.description,
        "dependencies": release.carets,
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for path, data in {"package.json": encode(manifest), **release.files}.items():
            info = tarfile.TarInfo(f"package/{path}")
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    blob = gzip.compress(buffer.getvalue(), 6, mtime=0)
    location = f"{release.name}/-/{release.name}-{release.version}.tgz"
    write(out / "static/tarballs" / location, blob)
    dist = {
        "tarball": f"{BASE_URL}/{location}",
        "shasum": hashlib.sha1(blob).hexdigest(),
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(blob).digest()).decode(),
    }
    return {**manifest, "dist": dist}


def emit_wheel(out: Path, release: Release) -> dict[str, Any]:
    """Write the wheel and its metadata file, and return its PEP 691 entry."""
    stem = f"{release.name}-{release.version}"
    lines = ["Metadata-Version: 2.1", f"Name: {release.name}", f"Version: {release.version}"]
    lines += [f"Requires-Dist: {n}>=1.{minor},<2" for n, minor in release.needs.items()]
    metadata = ("\n".join(lines) + "\n").encode()
    files = {f"{release.name}/{path}": data for path, data in release.files.items()}
    files[f"{stem}.dist-info/METADATA"] = metadata
    files[f"{stem}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = ""
    for path, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{path},sha256={digest},{len(data)}\n"
    files[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in files.items():
            archive.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)
    blob, filename = buffer.getvalue(), f"{stem}-py3-none-any.whl"
    write(out / "static/wheels" / filename, blob)
    write(out / "static/wheels" / f"{filename}.metadata", metadata)
    return {
        "filename": filename,
        "url": f"../../wheels/{filename}",
        "hashes": {"sha256": hashlib.sha256(blob).hexdigest()},
        "core-metadata": {"sha256": hashlib.sha256(metadata).hexdigest()},
        "size": len(blob),
        "upload-time": PUBLISHED,
    }


def emit_package(out: Path, releases: list[Release]) -> None:
    name, versions = releases[0].name, [r.version for r in releases]
    for release in releases:
        emit_skill(out, release)
    packument = {
        "name": name,
        "dist-tags": {"latest": versions[-1]},
        "versions": {r.version: emit_tarball(out, r) for r in releases},
        "modified": PUBLISHED,
        "time": dict.fromkeys(["created", "modified", *versions], PUBLISHED),
    }
    write(out / "packuments" / name, encode(packument))

    project, wheels = name.replace("_", "-"), [emit_wheel(out, r) for r in releases]
    index = {"meta": {"api-version": "1.1"}, "name": project, "versions": versions, "files": wheels}
    links = "".join(
        f'<a href="{w["url"]}#sha256={w["hashes"]["sha256"]}" '
        f'data-core-metadata="sha256={w["core-metadata"]["sha256"]}">{w["filename"]}</a>\n'
        for w in wheels
    )
    write(out / "static/simple" / project / "index.json", encode(index))
    write(out / "static/simple" / project / "index.html", f"<!DOCTYPE html>\n{links}".encode())
