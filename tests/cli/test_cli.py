"""The command contract: errors, exit codes, settings and formats."""

import json
import re
import subprocess
import sys
import zipfile

import pytest

from cuwheel import config
from cuwheel.analysis.rules import SUMMARIES
from cuwheel.cli.arguments import Arguments
from cuwheel.config.choices import Command
from cuwheel.config.option import options_of
from tests.support.errors import NAME, assert_one_error
from tests.support.kit import EXTENSION, ROOT, extension, library, package, sh, wheel


def _zip(path, *members):
    with zipfile.ZipFile(path, "w") as archive:
        for name in members:
            archive.writestr(name, "x")


def _bad_crc(path):
    data = package(path.parent, extension(), method=zipfile.ZIP_STORED).read_bytes()
    path.write_bytes(data.replace(b"PyInit", b"pyinit"))


NO_WHEELS = {
    "absent": (lambda path: None, "matches no file"),
    "text": (lambda path: path.write_text("hello"), "no zip archive"),
    "empty": (lambda path: path.touch(), "no zip archive"),
    "truncated": (lambda path: path.write_bytes(package(path.parent, extension()).read_bytes()[:500]), "cut short"),
    "no metadata": (lambda path: _zip(path, "a.py"), "METADATA"),
    "escaping": (lambda path: _zip(path, "../a.py"), "outside its folder"),
    "bad checksum": (_bad_crc, f"demo/{EXTENSION} does not match its checksum"),
}


@pytest.mark.parametrize("command", ["check", "wrap", "patch", "smoke"])
@pytest.mark.parametrize("kind", NO_WHEELS)
def test_a_file_that_is_no_wheel(offline, tmp_path, command, kind):
    make, said = NO_WHEELS[kind]
    make(tmp_path / NAME)
    assert_one_error(offline(command, NAME), 2, said)
    assert not (tmp_path / "wheelhouse").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["ship", "nowhere"], "nowhere does not exist"),
        (["build", "."], "no pyproject.toml or setup.py"),
        (["check", "notes.txt"], "notes.txt is not a wheel"),
        (["check", "links"], "holds no .whl file"),
        (["check", "x", "--arch", "hopper"], "not a GPU architecture"),
        (["check", "x", "--fail-on", "warnings"], "did you mean warning?"),
        (["check", "x", "--constraint", "absent.txt"], "cannot read absent.txt"),
        (["check", "x", "--platform", "macosx_11_0_arm64"], "not a platform that has CUDA wheels"),
        (["toolkit", "install", "thirteen"], "not a CUDA version"),
        (["toolkit", "install", "11.7"], "the oldest that can is 11.8"),
    ],
)
def test_bad_input(offline, tmp_path, arguments, said):
    (tmp_path / "notes.txt").touch()
    assert_one_error(offline(*arguments), 2, said)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[tool.cuwheel", "not valid TOML"),
        ("[tool.cuwheel]\nfail_in = 'never'", "did you mean fail-on?"),
        ("[tool.cuwheel]\ncuda = 2026-01-01", "must be text"),
        ("[tool.cuwheel]\nfail-on = 'never'\nFAIL_ON = 'error'", "given twice"),
        ("[tool.cuwheel]\nno-lowest = 'perhaps'", "true or false"),
        ("[[tool.cuwheel.ignore]]\nrule = 'unsafe-rpath'", "needs a `rule` and a `reason`"),
        ("[[tool.cuwheel.ignore]]\nrule = 'unsafe-path'\nreason = 'x'", "did you mean unsafe-rpath?"),
    ],
)
def test_bad_settings(offline, tmp_path, text, said):
    (tmp_path / "pyproject.toml").write_text(text)
    assert_one_error(offline("check", wheel(tmp_path, "demo")), 2, said)


def test_flags_beat_variables_beat_the_file(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.cuwheel]\narch = [80]\ndriver = 535\ncuda = "13.1"\nconstraint = "a b.txt"', "utf-8-sig"
    )
    monkeypatch.setenv("CUWHEEL_DRIVER", "550")
    monkeypatch.setenv("CUWHEEL_ARCH", "8.6")
    settings = config.load({"arch": ["sm_90; 100", "120"], "driver": None}, tmp_path)
    assert (settings.arch, settings.driver, settings.cuda) == (("sm_90", "100", "120"), "550", "13.1")
    assert settings.constraint == (str(tmp_path / "a b.txt"),)


@pytest.fixture
def faulty(tmp_path):
    return package(tmp_path, extension(links=[library("lib|<b>*x*##[error]\x1b.so")], runpath="/opt"))


def test_json_follows_the_contract(offline, faulty):
    ran = offline("check", faulty)
    assert (ran.code, ran.json["schema"], ran.json["ok"]) == (1, 1, False)
    assert ran.json["steps"][0].keys() == {"name", "status", "reason", "seconds"}
    assert ran.wheel["binaries"][0].keys() >= {"path", "needs", "sass", "ptx"}
    assert ran.wheel["findings"][0].keys() >= {"rule", "severity", "binary", "library", "message", "fix"}
    assert (offline("check", faulty, "--fail-on", "never").code, "toolkit" in ran.json) == (0, False)


def test_a_finding_is_silenced_by_rule_and_binary(offline, faulty, tmp_path):
    entry = '[[tool.cuwheel.ignore]]\nrule = "{}"\nbinary = "{}"\nreason = "users install it"\n'
    (tmp_path / "pyproject.toml").write_text(
        entry.format("missing-library", "demo/_core*") + entry.format("unsafe-rpath", "other/*")
    )
    ran = offline("check", faulty)
    assert (ran.code, ran.found, ran.wheel["silenced"][0]["silenced"]) == (
        0,
        ["warning[unsafe-rpath]"],
        "users install it",
    )


def test_sarif(offline, faulty):
    (run,) = json.loads(offline("check", faulty, "--format", "sarif").out)["runs"]
    assert [(result["ruleId"], result["level"]) for result in run["results"]] == [
        ("missing-library", "error"),
        ("unsafe-rpath", "warning"),
    ]
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == set(SUMMARIES)


def test_names_from_a_wheel_stay_text(offline, faulty):
    from markdown_it import MarkdownIt

    text, markdown = (offline("check", faulty, "--format", name).out for name in ("text", "markdown"))
    assert f"error[missing-library] demo/{EXTENSION}\n" in text
    assert not re.search(r"##\[|\x1b", text + markdown)
    html = MarkdownIt().enable("table").render(markdown)
    assert "lib|&lt;b&gt;*x*" in html
    assert not re.search("<b>|<em>", html)


def test_help_imports_nothing_heavy():
    code = (
        "import sys\nfrom cuwheel.cli import main\ntry: main(['--help'])\nfinally: print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "scripts", capture_output=True, text=True, check=True
    )
    assert not {"lief", "rich", "yaml", "packaging", "isal"} & set(done.stderr.split())


def test_the_manual_covers_every_rule_flag_and_setting():
    rules, reference = ((ROOT / "docs" / name).read_text() for name in ("rules.md", "reference.md"))
    assert re.findall(r"(?m)^## `(.+)`", rules) == list(SUMMARIES)
    keys = [option.key for table in (config.Settings, Arguments) for option in options_of(table).values()]
    settings_page = (ROOT / "docs/settings.md").read_text()
    assert [key for key in keys if not re.search(f"`(--)?{key}`", settings_page)] == []
    assert [name for name in Command if f"cuwheel {name}" not in reference] == []


def test_the_locks_hold_hashes_and_no_address():
    for lock in (ROOT / "scripts/locks").iterdir():
        entries = re.split(r"(?m)^(?=\w)", lock.read_text())[1:]
        assert entries
        assert all("--hash=sha256:" in entry and "://" not in entry for entry in entries)
    assert "cuwheel " in sh(sys.executable, ROOT / "scripts/run.py", "--version")
