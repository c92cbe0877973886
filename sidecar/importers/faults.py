"""Why a file cannot be imported."""


class BadFile(Exception):
    """One line for the user. It quotes nothing from the file but names of fields and types."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem if line is None else f"line {line}: {problem}")


class BadRecord(Exception):
    """A well-formed JSON value that its format does not allow. Whoever knows the line makes it a `BadFile`."""
