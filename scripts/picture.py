#!/usr/bin/env python3
"""Draw docs/report.svg from a real run of `cuwheel check torch==2.5.1`, which downloads several gigabytes.

The report's findings are the faults that `check` found, each headed by its severity and the name of its rule.
"""

import html
import re
import subprocess
import sys
import textwrap
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
COMMAND = ("check", "torch==2.5.1")
FINDINGS_SHOWN = 2
NEEDS_LINE = re.compile(r"(?m)^  needs$|^    (?:CUDA|driver|GPUs): .*")

COLOUR_BY_LINE_START = {
    "error": "#ff7b72",
    "warning": "#e3b341",
    "note": "#79c0ff",
    "  fix:": "#7ee787",
    "$": "#ffffff",
}
TEXT_COLOUR = "#c9d1d9"
BACKGROUND_COLOUR = "#0d1117"
COLUMNS = 118
# In pixels:
COLUMN_WIDTH = 8
ROW_HEIGHT = 19
SPARE_WIDTH = 24
SPARE_HEIGHT = 28
LEFT_MARGIN = 16
FIRST_BASELINE = 26


def run_check() -> str:
    """Return the text that the command prints."""
    command = [sys.executable, str(SCRIPTS / "run.py"), *COMMAND]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout


def shorten(report: str) -> list[str]:
    """Return the lines to show: what the wheel needs, the findings of two rules, and the verdict. `...` marks cuts."""
    summary, *findings, verdict = report.strip().split("\n\n")
    wheel_name = summary.partition("\n")[0]
    lines = [f"$ cuwheel {' '.join(COMMAND)}", wheel_name, "  ...", *NEEDS_LINE.findall(summary), ""]
    for finding in first_of_each_rule(findings)[:FINDINGS_SHOWN]:
        lines += [*finding.splitlines(), ""]
    return [*lines, "...", verdict]


def first_of_each_rule(findings: list[str]) -> list[str]:
    """Return one finding for each heading such as `error[missing-library]`."""
    by_heading: dict[str, str] = {}
    for finding in findings:
        by_heading.setdefault(finding.partition("]")[0], finding)
    return list(by_heading.values())


def choose_colour(line: str) -> str:
    """Return a line's colour, as a terminal would show it."""
    for start, colour in COLOUR_BY_LINE_START.items():
        if line.startswith(start):
            return colour
    return TEXT_COLOUR


def draw(lines: list[str]) -> str:
    """Return an SVG picture of a terminal with these lines, the long ones wrapped."""
    rows: list[str] = []
    for line in lines:
        colour = choose_colour(line)
        for text in textwrap.wrap(line, COLUMNS, subsequent_indent="  ") or [""]:
            baseline = FIRST_BASELINE + len(rows) * ROW_HEIGHT
            attributes = f'x="{LEFT_MARGIN}" y="{baseline}" fill="{colour}" xml:space="preserve"'
            rows.append(f"<text {attributes}>{html.escape(text)}</text>")

    width = COLUMNS * COLUMN_WIDTH + SPARE_WIDTH
    height = len(rows) * ROW_HEIGHT + SPARE_HEIGHT
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="monospace"'
        ' font-size="13">',
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND_COLOUR}"/>',
        *rows,
        "</svg>",
    ]
    return "\n".join(elements) + "\n"


if __name__ == "__main__":
    picture = draw(shorten(run_check()))
    (SCRIPTS.parent / "docs/report.svg").write_text(picture, "utf-8")
