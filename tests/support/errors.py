"""Check how a command reports a failure. Each function takes a `kit.Ran`: a run's exit code, output and report."""

NAME = "demo-1.0-py3-none-linux_x86_64.whl"  # a wheel's file name, for tests that put something else into the file


def assert_error(ran, code, message):
    """Assert that a run ended with this exit code, and that its standard error holds `message`."""
    assert ran.code == code, ran.err
    assert message in ran.err, ran.err


def assert_one_error(ran, code, message):
    """Assert that a run ended with this exit code and one error line, and that the line and the JSON hold `message`."""
    errors = [line for line in ran.err.splitlines() if line.startswith("cuwheel: error:")]
    assert ran.code == code, ran.err
    assert len(errors) == 1, ran.err
    assert ran.json["ok"] is False
    assert message in errors[0]
    assert message in ran.json["error"]
