"""Change one field of a wheel's METADATA or WHEEL file, and leave every other byte as it is.

Both files are e-mail headers, and METADATA may have a description after them. The `email` package would reformat them.
"""

import re
from collections.abc import Iterable, Sequence

from cuwheel.wheel.name import parse_name

_LINE_END_BEFORE_BLANK_LINE = re.compile(rb"\n(?=\r?\n)")
_VALUE_WITH_CONTINUATION_LINES = rb":.*\n(?:[ \t].*\n)*"
_IN_NAMED_LIBRARY_FOLDER = re.compile(r"[^/]+\.data/(purelib|platlib)/")


def with_field(text: bytes, name: str, values: Sequence[str]) -> bytes:
    """Return the file with one line for each of `values`, in place of all the lines of the field `name`.

    The new lines go where the field first stood, or else at the end of the headers.
    """
    first_line = text.partition(b"\n")[0]
    newline = b"\r\n" if first_line.endswith(b"\r") else b"\n"
    headers, body = _split_off_body(text, newline)
    field = re.compile(rb"(?im)^" + re.escape(name.encode()) + _VALUE_WITH_CONTINUATION_LINES)
    first_occurrence = field.search(headers)
    position = first_occurrence.start() if first_occurrence else len(headers)
    new_lines = b"".join(f"{name}: {value}".encode() + newline for value in values)
    later_headers = field.sub(b"", headers[position:])
    return headers[:position] + new_lines + later_headers + body


def with_tags_of(wheel_file: bytes, filename: str) -> bytes:
    """Return the content of a WHEEL file with the tags that a wheel's file name has."""
    tags = sorted(str(tag) for tag in parse_name(filename).tags)
    return with_field(wheel_file, "Tag", tags)


def retagged_wheel_file(wheel_file: bytes, old_filename: str, filename: str, members: Iterable[str]) -> bytes:
    """Return the content of the WHEEL file for a wheel with binaries, which gets another platform tag.

    A wheel that was tagged `any` also stops calling itself pure. Where purelib and platlib are two folders, that moves
    the files at its root. So it is not done if other `members` name their folder, and would stay behind.
    """
    wheel_file = with_tags_of(wheel_file, filename)
    was_for_any_platform = all(tag.platform == "any" for tag in parse_name(old_filename).tags)
    if was_for_any_platform and not any(map(_IN_NAMED_LIBRARY_FOLDER.match, members)):
        return with_field(wheel_file, "Root-Is-Purelib", ["false"])
    return wheel_file


def retagged_name(filename: str, platform: str) -> str:
    """Return a wheel's file name with another platform tag."""
    return parse_name(filename).for_platform(platform)


def _split_off_body(text: bytes, newline: bytes) -> tuple[bytes, bytes]:
    """Return the headers, which end in a newline, and the rest, which is empty or starts with the blank line."""
    end_of_headers = _LINE_END_BEFORE_BLANK_LINE.search(text)
    if end_of_headers is None:
        return text.rstrip(b"\r\n") + newline, b""
    return text[: end_of_headers.end()], text[end_of_headers.end() :]
