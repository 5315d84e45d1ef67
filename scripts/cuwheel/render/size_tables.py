"""Say where a wheel's bytes go, in a few lines for the text report and in tables for Markdown.

A size's `bytes` are compressed, as downloaded. Its `architectures` give the bytes of device (GPU) code for each GPU
architecture.
"""

from cuwheel.render.table import Table
from cuwheel.results import WheelSize
from cuwheel.util.sizes import format_size

_MOST_BINARIES_IN_TEXT = 3
_MOST_BINARIES_IN_TABLE = 10


def describe_size(size: WheelSize | None) -> list[str]:
    """Return a line for the wheel, one for each of its largest binaries, and one for its device code."""
    if size is None:
        return []
    lines = [f"{_describe_download(size)}, and {format_size(size.installed_bytes)} installed"]
    lines += [f"{binary.path}: {format_size(binary.bytes)}" for binary in size.binaries[:_MOST_BINARIES_IN_TEXT]]
    if size.architectures:
        lines.append(f"device code, installed: {_list_architectures(size.architectures)}")
    return lines


def tabulate_size(size: WheelSize) -> Table:
    """Return a row for the wheel, and one for each of its largest binaries."""
    installed = format_size(size.installed_bytes)
    rows = [["the wheel", _describe_download(size), installed, _list_architectures(size.architectures)]]
    for binary in size.binaries[:_MOST_BINARIES_IN_TABLE]:
        sizes = (format_size(binary.bytes), format_size(binary.installed_bytes))
        rows.append([binary.path, *sizes, _list_architectures(binary.architectures)])
    return Table(["size of", "download", "installed", "device code, installed"], rows)


def _describe_download(size: WheelSize) -> str:
    text = format_size(size.bytes)
    if size.old_bytes:  # the size of the earlier wheel that --against names
        text += f" ({size.bytes / size.old_bytes - 1:+.0%} from {format_size(size.old_bytes)})"
    return text


def _list_architectures(sizes: dict[str, int]) -> str:
    return ", ".join(f"{name} {format_size(size)}" for name, size in sizes.items())
