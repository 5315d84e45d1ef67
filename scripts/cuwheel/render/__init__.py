"""Show a command's result: as text, JSON, Markdown, SARIF, JUnit XML, or lines for a shell to evaluate."""

from cuwheel.render.printing import write, write_error

__all__ = ["write", "write_error"]
