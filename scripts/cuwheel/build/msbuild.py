"""Register a CUDA toolkit with Visual Studio, as NVIDIA's installer does.

MSBuild compiles CUDA through a build customization: `CUDA 12.6.props` and the files beside it. They find the toolkit
through the variable CUDA_PATH_V12_6. Unless it is given `-T cuda=`, CMake's Visual Studio generator takes the highest
version in Visual Studio's folder BuildCustomizations, and fails with "No CUDA toolset found" if there is none.

INTEGRATION_FOLDER is where a toolkit keeps those files, relative to its root.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from cuwheel.catalog.components import INTEGRATION_FOLDER
from cuwheel.catalog.versions import version_tuple
from cuwheel.storage.files import atomic_write

_FOLDER_PATTERNS = (
    "MSBuild/Microsoft/VC/v*/BuildCustomizations",  # one for each generation of MSVC that is installed
    "Common7/IDE/VC/VCTargets/BuildCustomizations",  # Visual Studio 2017
)
_PROPS_NAME = re.compile(r"CUDA (?P<release>\d+\.\d+)\.props")


def list_files(toolkit_root: Path) -> list[Path]:
    """Return the files of a toolkit's build customization. The .props file, by which CMake finds it, comes last."""
    files = [path for path in toolkit_root.glob(f"{INTEGRATION_FOLDER}/MSBuildExtensions/*") if path.is_file()]
    return sorted(files, key=lambda path: bool(_PROPS_NAME.fullmatch(path.name)))


def find_folders(studios: Iterable[Path]) -> list[Path]:
    """Return the BuildCustomizations folders of these installations of Visual Studio."""
    folders: list[Path] = []
    for studio in studios:
        for pattern in _FOLDER_PATTERNS:
            folders += sorted(studio.glob(pattern))
    return folders


def register(files: Iterable[Path], folder: Path) -> None:
    """Copy a build customization into a folder. A file that is there already is kept, as another job may use it."""
    for file in files:
        destination = folder / file.name
        if not destination.exists():
            with atomic_write(destination) as stream:
                stream.write(file.read_bytes())


def default_release(folder: Path) -> str:
    """Return the CUDA release that CMake takes from a folder, such as 12.6, or an empty string."""
    matches = [_PROPS_NAME.fullmatch(path.name) for path in folder.iterdir()]
    return max((match["release"] for match in matches if match), key=version_tuple, default="")
