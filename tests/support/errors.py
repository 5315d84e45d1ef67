"""Check how a command reports bad input."""

NAME = "demo-1.0-py3-none-linux_x86_64.whl"


def assert_one_error(ran, code, said):
    """Assert that a run ended with this exit code and one error line, and that the line and the JSON hold `said`."""
    errors = [line for line in ran.err.splitlines() if line.startswith("cuwheel: error:")]
    assert ran.code == code, ran.err
    assert len(errors) == 1, ran.err
    assert ran.json["ok"] is False
    assert said in errors[0]
    assert said in ran.json["error"]
