"""The settings that say where packages and toolkits come from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `cuwheel --help` imports this module
    from cuwheel.storage.cache import Cache


@dataclass(frozen=True)
class PackageSourceOptions:
    """What the clients in `remote` need of the settings. Each field has the name of its setting."""

    cache: "Cache"
    index_url: str
    extra_index_url: tuple[str, ...]
    find_links: tuple[str, ...]
    no_index: bool
    constraint: tuple[str, ...]  # pip constraints files
    mirror: str  # a URL or folder that replaces NVIDIA's server of toolkit archives
    conda_channel: str
    local: tuple[str, ...]  # folders that hold a toolkit, or its archives
    torch_index_url: str  # where torch's builds for each CUDA are
