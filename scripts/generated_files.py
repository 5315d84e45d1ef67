"""Make the parts of the manual and of the actions that repeat the code. scripts/generate.py runs this.

The tables of options are the dataclasses `Settings` and `Arguments`, whose fields describe cuwheel's flags. The rules
are the kinds of fault that cuwheel reports, and each declares its own section of the manual. Each generated part
stands between two marker lines, in a file that is otherwise written by hand.

The actions are cuwheel's GitHub Actions. An `Option` describes one field. Its `name` is the field's, and its `key` is
the spelling in pyproject.toml and in an action. Its `kind` is the type of its value, or None if only pyproject.toml can
hold it. Its `manual` is the page of docs/ that says more.
"""

import functools
import inspect
import json
import re
from collections.abc import Callable
from pathlib import Path

from cuwheel.analysis import rule_registry
from cuwheel.cli.arguments import Arguments, flags_of
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.config.option import Option, options_of
from cuwheel.config.sections import SECTIONS

ROOT = Path(__file__).resolve().parent.parent
_BEGIN = "scripts/generate.py writes what follows"
_END = "End of what scripts/generate.py writes."
_GENERATED_PART = re.compile(
    rf"(?P<begin>{re.escape(_BEGIN)}[^\n]*\n).*?(?P<end>^[^\n]*{re.escape(_END)})", re.DOTALL | re.MULTILINE
)
# The actions whose inputs are settings, each with the command that it runs. The action `report` reads none.
ACTION_COMMANDS = {
    "action.yml": Command.SHIP,
    "actions/ship/action.yml": Command.SHIP,
    "actions/setup-cuda/action.yml": Command.TOOLKIT_INSTALL,
    "actions/build/action.yml": Command.BUILD,
    "actions/wrap/action.yml": Command.WRAP,
    "actions/slim/action.yml": Command.SLIM,
    "actions/combine/action.yml": Command.COMBINE,
    "actions/patch/action.yml": Command.PATCH,
    "actions/check/action.yml": Command.CHECK,
    "actions/smoke/action.yml": Command.SMOKE,
    "actions/sweep/action.yml": Command.SWEEP,
    "actions/plan/action.yml": Command.PLAN,
    "actions/publish/action.yml": Command.PUBLISH,
    "actions/index/action.yml": Command.INDEX,
}


def expected_texts() -> dict[Path, str]:
    """Return each file that has a generated part, as it should be."""
    makers: dict[str, Callable[[str], str]] = {
        "docs/settings.md": lambda handwritten: _reference_tables(),
        "docs/rules.md": lambda handwritten: _rule_sections(),
    }
    for name, command in ACTION_COMMANDS.items():
        makers[name] = functools.partial(_action_inputs, command)
    texts = {}
    for name, make in makers.items():
        text = (ROOT / name).read_text("utf-8")
        match = _GENERATED_PART.search(text)
        assert match, f"{name} has lost its marker lines"
        before = text[: match.end("begin")]
        after = text[match.start("end") :]
        texts[ROOT / name] = before + make(before + after) + after
    return texts


def _action_inputs(command: Command, handwritten: str) -> str:
    """Return an input for each setting of a command, unless the handwritten text already has it."""
    own_inputs = re.findall(r"(?m)^  ([\w-]+):$", handwritten.partition("\noutputs:")[0])
    lines = []
    # Every action prunes a self-hosted runner's cache when it ends.
    for option in _by_section([*flags_of(command), options_of(Settings)["max_size"]]):
        is_setting = option.name in options_of(Settings)
        if is_setting and option.name != "format" and option.key not in own_inputs:  # an action prints only text
            lines.append(f"  {option.key}:\n    description: {json.dumps(_input_description(option))}\n")
    return "".join(lines)


def _input_description(option: Option) -> str:
    sentences = [_as_sentence(option.help)]
    if option.kind and option.kind.input_hint:  # how to write such a value in a workflow
        sentences.append(option.kind.input_hint)
    if option.described_default:
        sentences.append(f"Default: {option.described_default}.")
    return " ".join(sentences).replace("`--", "").replace("`", "")


def _reference_tables() -> str:
    """Return a table of the options of each section."""
    options = [*options_of(Settings).values(), *options_of(Arguments).values()]
    lines = []
    for section in SECTIONS:
        lines += ["", f"## {section.title}", "", "| option | default | commands | meaning |", "|---|---|---|---|"]
        lines += [_reference_row(option) for option in options if option.section is section]
    return "\n".join([*lines, "", ""])


def _reference_row(option: Option) -> str:
    spellings = [option.flag, option.alias] if option.commands else [option.key]
    names = ", ".join(f"`{spelling}`" for spelling in spellings if spelling)
    if option.name in options_of(Arguments):
        names += " (flag only)"
    elif option.kind is None:
        names += " (file only)"
    commands = ", ".join(command for command in Command if command in option.commands)
    if len(option.commands) == len(Command):
        commands = "all"
    meaning = _as_sentence(option.help)
    if option.manual:
        meaning += f" [More]({option.manual})."
    return f"| {names} | {option.described_default} | {commands} | {meaning} |"


def _rule_sections() -> str:
    """Return a section for each rule."""
    paragraphs = []
    for rule in map(rule_registry.load_rule, rule_registry.list_names()):
        paragraphs += [
            f"## `{rule.name}`",
            inspect.cleandoc(rule.explanation).strip(),
            f"**Severity:** {inspect.cleandoc(rule.severity).strip()}",
            f"**Fix:** {inspect.cleandoc(rule.fix).strip()}",
        ]
    return "\n" + "\n\n".join(paragraphs) + "\n\n"


def _by_section(options: list[Option]) -> list[Option]:
    return sorted(options, key=lambda option: SECTIONS.index(option.section))


def _as_sentence(phrase: str) -> str:
    if phrase.startswith("pip "):  # a name that is never capitalised
        return f"{phrase}."
    return f"{phrase[0].upper()}{phrase[1:]}."


if __name__ == "__main__":
    for path, text in expected_texts().items():
        path.write_text(text, "utf-8", newline="\n")
