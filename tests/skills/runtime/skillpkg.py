"""What a skill imports from `skillpkg`, for pytest and mypy."""


class SkillError(Exception):
    """A failure with a code that a caller can act on."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
