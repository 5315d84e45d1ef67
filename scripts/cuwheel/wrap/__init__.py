"""`cuwheel wrap`: after linking, point a wheel's CUDA imports at a library that opens CUDA at the first call."""

from cuwheel.wrap.command import wrap, wrap_options

__all__ = ["wrap", "wrap_options"]
