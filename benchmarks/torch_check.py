"""`cuwheel check` against `auditwheel show`, on torch 2.5.1."""

import sys

from measure import CUWHEEL, cost, in_turns, show, torch_wheel, unseen

wheel = torch_wheel()
check = (*CUWHEEL, "check", "--fail-on", "never")
runs = {
    "auditwheel show": lambda: cost(sys.executable, "-m", "auditwheel", "show", wheel),
    "check, wheel not seen before": lambda: unseen(wheel, *check),
    "check, repeated": lambda: cost(*check, wheel),
    "check, repeated with --no-index": lambda: cost(*check, wheel, "--no-index"),
}
show(dict(zip(runs, in_turns(5, *runs.values()), strict=True)))
