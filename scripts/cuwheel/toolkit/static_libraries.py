"""Say which static libraries, such as libcublas_static.a, an installed toolkit lacks.

NVIDIA's Linux installer has one beside each shared library. PyPI's packages have few of them, and conda-forge keeps
them in packages of their own. A component is a part of the toolkit that can be installed by itself. One such as
`cublas-static` asks for a static library, and the group `ALL_STATIC` lists all such components.
"""

from pathlib import Path

from cuwheel.catalog import components
from cuwheel.catalog.tables import load_table
from cuwheel.results import Toolkit


def describe_missing(toolkit: Toolkit) -> str:
    """Return the libraries that a toolkit has only as shared ones, and how to get the rest, or an empty string."""
    lib_folder = Path(toolkit.root, "lib64")
    if not lib_folder.is_dir():  # it is for Windows, where NVIDIA has no static cuBLAS and the like
        return ""
    archives = [path.name.removeprefix("lib").removesuffix(".a") for path in lib_folder.glob("lib*_static*.a")]
    present = {components.component_with_library(name) for name in archives}  # cublas_static gives cublas-static
    missing = []
    for static_name in load_table("toolkit")["groups"][components.ALL_STATIC]:
        name = static_name.removesuffix(components.STATIC_SUFFIX)
        if name in toolkit.components and static_name not in present:
            missing.append(name)
    if not missing:
        return ""
    return (
        f"it has no static libraries of {', '.join(missing)}; to link them, add a component such as "
        f"{missing[0]}{components.STATIC_SUFFIX}, or {components.ALL_STATIC} for all"
    )
