"""Measure `cuwheel check`, which finds a wheel's faults, against `auditwheel show`, on torch 2.5.1."""

import sys

from measure import (
    CUWHEEL,
    fetch_torch_wheel,
    measure_command,
    measure_on_unseen_wheel,
    median_costs_in_turns,
    print_comparison,
)

ROUNDS = 5


def main():
    """Print the table."""
    wheel = fetch_torch_wheel()
    check = (*CUWHEEL, "check", "--fail-on", "never")
    measurements = {
        "auditwheel show": lambda: measure_command(sys.executable, "-m", "auditwheel", "show", wheel),
        "check, wheel not seen before": lambda: measure_on_unseen_wheel(wheel, *check),
        "check, repeated": lambda: measure_command(*check, wheel),
        "check, repeated with --no-index": lambda: measure_command(*check, wheel, "--no-index"),
    }
    # Each round runs every measurement once, and a cost is the median over the rounds.
    costs = median_costs_in_turns(measurements.values(), ROUNDS)
    print_comparison(dict(zip(measurements, costs, strict=True)))


if __name__ == "__main__":
    main()
