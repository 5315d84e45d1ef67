"""`cuwheel init`: a repository's matrix file, settings and workflows."""

from cuwheel.init.command import init

__all__ = ["init"]
