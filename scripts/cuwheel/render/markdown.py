"""The report for a step summary or a pull request."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from cuwheel.render import matrix, phrases
from cuwheel.results import Result, WheelResult

_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=\bwww)\.")


def render(result: Result, tree: bool = True) -> str:
    blocks = [f"## cuwheel {'failed' if result.exit_code else 'passed'}"]
    if result.error:
        blocks.append(_fenced(result.error))
    if result.steps:
        blocks.append(
            table(
                ["step", "status", "seconds", "details"],
                ([s.name, s.status, f"{s.seconds:.1f}", s.reason] for s in result.steps),
            )
        )
    if result.system:
        blocks.append(table(["environment", ""], phrases.system(result.system)))
    if result.available:
        rows = ([one.version, ", ".join(one.sources), "\n".join(one.installed)] for one in result.available)
        blocks.append(table(["CUDA", "sources", "installed"], rows))
    if result.cells:
        blocks += (table(*one) for one in (matrix.grid(result.cells, True), matrix.reasons(result.cells)) if one[1])
    if (swept := matrix.findings(result.sweep or ()))[1]:
        blocks.append(table(*swept))
    for wheel in result.wheels:
        blocks += _wheel(wheel, tree)
    return "\n\n".join(blocks) + "\n"


def _wheel(wheel: WheelResult, tree: bool) -> Iterator[str]:
    yield f"### {escaped(os.path.basename(wheel.path))}" + (f" ({escaped(wheel.cell)})" if wheel.cell else "")
    tables: list[tuple[list[str], list[list[str]]]] = [
        (
            ["severity", "rule", "binary", "what happens", "fix"],
            [
                [f.severity, f.rule, f.binary or "", "\n".join([f.message, " -> ".join(f.chain)]).strip(), f.fix]
                for f in wheel.findings
            ],
        ),
        (["silenced", "binary", "reason"], [[f.rule, f.binary or "", f.silenced or ""] for f in wheel.silenced]),
        (["needs", ""], [list(pair) for pair in phrases.needs(wheel)]),
        phrases.compact(wheel.grid) if wheel.grid else ([], []),
        (["wrapped"], [[line] for line in phrases.wrapping(wheel)]),
        (["edited", "change", "reason"], [[edit.file, edit.change, edit.reason] for edit in wheel.edits or ()]),
        (
            ["device code", "GPU", "fatbins", "kernels", "left out"],
            [
                [
                    k.binary,
                    k.gpu,
                    str(k.fatbins),
                    str(k.kernels or ""),
                    ", ".join(f"{n} {w}" for w, n in k.left_out.items()),
                ]
                for k in wheel.kernels or ()
            ],
        ),
        (["operation in", "result", "details"], [[one.name, one.status, one.reason] for one in wheel.operations or ()]),
        (["mapped", "from"], [[one.path, phrases.origin(one)] for one in wheel.libraries or ()]),
        (
            ["tried with", "result", "details"],
            [[step.name, step.status, step.reason] for step in wheel.scenarios or ()],
        ),
    ]
    if not wheel.findings:
        yield "No findings."
    yield from (table(headings, rows) for headings, rows in tables if rows)
    if tree and (lines := "\n".join(phrases.tree_lines(wheel.tree or ()))):
        yield f"<details><summary>What loads what</summary>\n\n{_fenced(lines)}\n\n</details>"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(escaped, row))} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def escaped(text: str) -> str:
    """Escape whatever Markdown would act on. An underscore inside a word is safe, and frequent.

    GitHub finds mentions and references after it has read the escapes, so those get an invisible character.
    """
    text = _SPECIAL.sub(lambda match: f"\\{match[0]}", phrases.printable(text))
    return re.sub(r"(?<!\w)\\@(?=\w)|#(?=\d)|\bGH-(?=\d)", "\\g<0>\u2060", text).replace("\n", "<br>")


def _fenced(text: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in ["", *re.findall("`+", text)]))
    return f"{fence}\n{phrases.printable(text)}\n{fence}"
