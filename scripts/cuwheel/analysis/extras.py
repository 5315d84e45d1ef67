"""Tell the extras that a wheel's users install from those that only its developers do."""

import re

_WORDS_OF_DEVELOPMENT = re.compile(
    r"(^|-)(dev|devel|develop|development|tests?|testing|docs?|documentation|lint|linting|typing|mypy|style|format"
    r"|formatting|quality|coverage|ci|bench|benchmarks?|examples?|tutorials?|build|release)(-|$)"
)


def is_for_development(extra: str) -> bool:
    """Return whether an extra's normalised name, such as `dev` or `test-cu12`, says that users do not need it."""
    return _WORDS_OF_DEVELOPMENT.search(extra) is not None
