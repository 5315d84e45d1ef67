"""Test that the reports for people show one cause as one finding, and leave out no binary, message or fix.

`compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`. `offline` runs
cuwheel with no package index. A finding is one fault in one binary, and findings with the same rule, severity and fix
have one "cause". An annotation is a message on the page of a GitHub run.
"""

import pytest

from cuwheel.github import annotations
from cuwheel.render.grouping import group_by_cause
from cuwheel.results import Finding, Result, Severity, WheelResult
from tests.support.kit import compile_extension, compile_library, write_demo_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
NAMES = ("_a", "_b", "_c")


@pytest.fixture
def lacks_one_library(tmp_path):
    """Return a wheel in which three modules lack the same library."""
    files = {
        f"demo/{name}.abi3.so": compile_library(links=(compile_library("libnobody.so"),), module=name) for name in NAMES
    }
    return write_demo_wheel(tmp_path, compile_extension(), files=files)


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_one_cause_is_shown_once_with_all_its_binaries(offline, lacks_one_library, output_format):
    report = offline("check", lacks_one_library, "--format", output_format).out.replace("\\", "")

    assert report.count("is not found") == 1
    assert "3 files" in report
    assert all(f"{name}.abi3.so" in report for name in NAMES)


def test_json_keeps_a_finding_for_each_binary(offline, lacks_one_library):
    findings = offline("check", lacks_one_library).findings("missing-library")

    assert sorted(finding["binary"] for finding in findings) == [f"demo/{name}.abi3.so" for name in NAMES]


def test_one_cause_is_one_annotation(capsys):
    # The fields are the rule, the severity, the binary, the library at fault, the message and the fix.
    findings = [Finding("driver-link", Severity.WARNING, name, None, f"{name} fails.", "a fix") for name in NAMES]

    annotations.annotate(Result(wheels=[WheelResult("x.whl", findings=findings)]))

    expected = "::warning title=driver-link 3 files::It fails.%0Ain .: _a, _b, _c%0Afix: a fix\n"
    assert capsys.readouterr().out == expected


def test_beyond_ten_causes_the_least_grave_are_joined_and_nothing_is_lost():
    findings = [
        Finding("missing-library", severity, f"{severity}{number}.so", None, f"lacks {number}", f"add {number}")
        for severity in (Severity.ERROR, Severity.WARNING)
        for number in range(8)
    ]

    groups = group_by_cause(findings)

    assert [len(group.findings) for group in groups] == [1] * 8 + [8]
    assert groups[-1].fixes == [f"add {number}" for number in range(8)]
    # A case is one message, with the binaries that it is true of.
    assert [case.binaries for case in groups[-1].cases] == [(f"warning{number}.so",) for number in range(8)]


def test_the_libraries_that_one_binary_lacks_share_a_line():
    findings = [
        Finding("missing-library", Severity.ERROR, "a.so", name, f"a.so does not load: {name} is not found.", "a fix")
        for name in ("libx.so", "liby.so")
    ]

    [group] = group_by_cause(findings)

    assert group.describe() == ["It does not load: libx.so, liby.so are not found."]
