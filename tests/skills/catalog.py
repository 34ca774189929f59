"""Load the Python skills under skills/, and call them within the terms of their manifests."""

import importlib.util
import json
import sys
import tomllib
from contextlib import chdir
from functools import cached_property
from pathlib import Path

import jsonschema
import pytest

from skillpkg import SkillError

ROOT = Path(__file__).resolve().parents[2] / "skills"
MANIFESTS = ["skill.json", "manifest.json", "skill.toml"]


def inline_references(value, folder):
    if isinstance(value, list):
        return [inline_references(item, folder) for item in value]
    if not isinstance(value, dict):
        return value
    if "$ref" in value:
        file, pointer = value["$ref"].split("#/")
        target = json.loads((folder / file).read_bytes())
        for step in pointer.split("/"):
            target = target[step]
        return target
    return {key: inline_references(item, folder) for key, item in value.items()}


class Skill:
    def __init__(self, path):
        parse = tomllib.loads if path.suffix == ".toml" else json.loads
        self.folder = path.parent
        self.manifest = inline_references(parse(path.read_text(encoding="utf-8")), self.folder)
        self.name = self.manifest.get("skill_id") or self.manifest["name"]
        self.parameters = self.manifest.get("parameters") or self.manifest.get("input_schema")
        self.returns = self.manifest.get("returns") or self.manifest.get("return_schema")

    @cached_property
    def module(self):
        spec = importlib.util.spec_from_file_location(f"skill_{self.name}", self.folder / "skill.py")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def call(self, **arguments):
        """The data of a call that must succeed."""
        jsonschema.validate(arguments, self.parameters)
        with chdir(self.folder):
            data = json.loads(json.dumps(self.module.run(**arguments)))
        assert data.pop("result_summary")
        jsonschema.validate(data, self.returns)
        return data

    def error(self, **arguments):
        """The code of a call that must fail."""
        with pytest.raises(SkillError) as raised:
            self.call(**arguments)
        declared = [mode["error_code"] for mode in self.manifest["failure_modes"]]
        assert raised.value.code in [*declared, "INVALID_PARAMS"]
        return raised.value.code


SKILLS = {
    skill.name: skill
    for name in MANIFESTS
    for skill in map(Skill, ROOT.glob(f"*/*/{name}"))
    if any(skill.folder.glob("*.py"))
}
