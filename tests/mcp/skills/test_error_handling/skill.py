from skillpkg import SkillError


def run() -> None:
    raise SkillError("REFUSED", "this skill always fails")
