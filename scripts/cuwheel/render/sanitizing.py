"""Make text safe to print. Names and messages come from wheels and builds, which are not trusted."""

import re

from cuwheel.util.redaction import redact

# Control characters other than tab and newline, and the surrogates that stand for bytes which are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# A GitHub runner obeys a line that starts with `::`, and the older form `##[command]` anywhere in a line.
_FIRST_COLON_OF_COMMAND = re.compile(r"^(\s*):(?=:)", re.MULTILINE)


def make_printable(text: str) -> str:
    """Return the text with no password in it, and nothing that a terminal or a GitHub runner would obey."""
    text = redact(text)
    text = _UNPRINTABLE.sub(_to_python_escape, text)
    text = _FIRST_COLON_OF_COMMAND.sub(r"\1: ", text)
    return text.replace("##[", "## [")


def _to_python_escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
