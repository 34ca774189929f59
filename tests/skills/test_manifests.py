import ast
import inspect
import sys
from importlib.metadata import packages_distributions, version

import pytest
from packaging.requirements import Requirement

from catalog import SKILLS

FUNCTIONS = [name for name, skill in SKILLS.items() if skill.parameters]
EXAMPLES = [
    pytest.param(SKILLS[name], example, id=f"{name}-{index}")
    for name in FUNCTIONS
    for index, example in enumerate(SKILLS[name].manifest["examples"])
    if not example.get("live")
]


def restricted_to(expected, actual):
    if isinstance(expected, dict):
        return {key: restricted_to(value, actual[key]) for key, value in expected.items()}
    return actual


def needs(skill):
    """The skills and Python packages that a manifest declares."""
    declared = skill.manifest.get("dependencies", {})
    if isinstance(declared, list):
        declared = {"skills": declared}
    return [spec.split("@")[0] for spec in declared.get("skills", [])], declared.get("packages", [])


@pytest.mark.parametrize(("skill", "example"), EXAMPLES)
def test_example(skill, example):
    if "error" in example:
        assert skill.error(**example["args"]) == example["error"]
    else:
        assert restricted_to(example["returns"], skill.call(**example["args"])) == example["returns"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_parameters_are_described_and_match_the_code(name):
    schema = SKILLS[name].parameters
    signature = inspect.signature(SKILLS[name].module.run).parameters
    assert list(signature) == list(schema["properties"])
    for parameter, described in schema["properties"].items():
        assert described["description"]
        assert described["examples"]
        default = inspect.Parameter.empty if parameter in schema["required"] else described.get("default")
        assert signature[parameter].default == default


@pytest.mark.parametrize("name", SKILLS)
def test_a_skill_imports_only_what_it_declares(name):
    libraries, packages = needs(SKILLS[name])
    requirements = {requirement.name: requirement for requirement in map(Requirement, packages)}
    for package, requirement in requirements.items():
        assert version(package) in requirement.specifier
    provided = [module for module, owners in packages_distributions().items() if requirements.keys() & owners]
    imported = set()
    for source in SKILLS[name].folder.glob("*.py"):
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    assert imported - sys.stdlib_module_names - {"skillpkg"} == {*libraries, *provided}
