"""`cuwheel check` against `auditwheel show`, on torch 2.5.1."""

import sys

from measure import CUWHEEL, as_new, cost, median, show, torch_wheel

wheel = torch_wheel()
check = (*CUWHEEL, "check", "--fail-on", "never")
show(
    {
        "auditwheel show": cost(sys.executable, "-m", "auditwheel", "show", wheel),
        "check, wheel not seen before": median(cost(*check, as_new(wheel)) for _ in range(3)),
        "check, repeated": median(cost(*check, wheel) for _ in range(5)),
        "check, repeated with --no-index": median(cost(*check, wheel, "--no-index") for _ in range(5)),
    }
)
