"""`cuwheel doctor`: say why a package does not load in this environment, and what fixes that."""

from cuwheel.doctor.command import doctor

__all__ = ["doctor"]
