"""Concatenate and format strings of which only some parts are known. In a result, `*` stands for an unknown part.

This is for reading Python code without running it. A `Value` has the `strings` that an expression may contain, and a
`pattern`: its text if it is a constant, or else `*`. It is `computed` if its strings are only parts of a path.
"""

import re

from cuwheel.importscan.script import FROM_OTHER_HINTS
from cuwheel.importscan.values import Value, merge_values

_PLACEHOLDER = re.compile(r"%[sd]|\{\w*\}")


def format_template(template: str, arguments: list[Value]) -> Value:
    """Evaluate `template % arguments` or `template.format(*arguments)`.

    Where there are several placeholders, any argument is taken to fill any of them.
    """
    first_literal, *later_literals = _PLACEHOLDER.split(template)
    is_unambiguous = len(later_literals) == 1 and len(arguments) == 1
    filler = arguments[0] if is_unambiguous else merge_values(arguments)
    parts = [Value.of(first_literal)]
    for literal in later_literals:
        parts += [filler, Value.of(literal)]
    return concatenate(parts)


def concatenate(parts: list[Value]) -> Value:
    """Join the parts. If just one part is unknown, each string that it may be gives a separate result."""
    unknown_parts = [part for part in parts if part.pattern == "*"]
    pattern = "".join(part.pattern for part in parts)
    if not unknown_parts:
        return Value.of(pattern)

    unknown = merge_values(unknown_parts)
    if len(unknown_parts) == 1 and unknown.strings and not unknown.computed:
        return merge_values(_substitute(parts, unknown_parts[0], string) for string in unknown.strings)

    starts_with_partly_known_folder = parts[0] is unknown_parts[0] and bool(parts[0].strings)
    if starts_with_partly_known_folder and pattern.startswith(("*/", "*\\")):
        # In f"{folder}/libfoo.so", the leading star is not any folder, but the one that `unknown.strings` name. This
        # marker says so.
        pattern = FROM_OTHER_HINTS + pattern[1:]
    is_path = "/" in pattern or "\\" in pattern
    return merge_values([unknown, Value((pattern,))], computed=is_path)


def _substitute(parts: list[Value], unknown_part: Value, string: str) -> Value:
    """Join the parts with `string` in the place of the unknown one."""
    return Value.of("".join(string if part is unknown_part else part.pattern for part in parts))
