"""Test `cuwheel combine` on a published wheel, by taking it apart into the builds that it was made of.

`cuwheel` runs a command with the real package index. A part is a wheel that `combine` is given, and the report's
`combined_from` lists them. `--py3-none` tags the combined wheel for every Python.
"""

import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def split_by_library(original, folder):
    """Write a part for each of bitsandbytes' libraries, with that one and all the other files. Return their paths."""
    with zipfile.ZipFile(original) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    libraries = [name for name in contents if "/libbitsandbytes_" in name]
    paths = []
    for number, library in enumerate(libraries):
        paths.append(folder / str(number) / original.name)
        paths[-1].parent.mkdir()
        with zipfile.ZipFile(paths[-1], "w") as part:
            for name in contents:
                if name == library or name not in libraries:
                    part.writestr(name, contents[name])
    return paths


def checksums_of(path):
    """Return the CRC of each file of a wheel but RECORD and WHEEL, in which the order of lines may differ."""
    with zipfile.ZipFile(path) as archive:
        files = [info for info in archive.infolist() if not info.is_dir()]
    return {info.filename: info.CRC for info in files if Path(info.filename).name not in ("RECORD", "WHEEL")}


@pytest.mark.parametrize("platform", ["manylinux_2_28_x86_64", "win_amd64"])
def test_bitsandbytes_is_put_together_again_from_its_builds(cuwheel, tmp_path, platform):
    original = cuwheel("combine", "bitsandbytes==0.50.2", "--platform", platform).wheel["combined_from"][0]["path"]
    parts = split_by_library(Path(original), tmp_path)

    ran = cuwheel("combine", *parts, "--py3-none", "-o", "joined")

    assert len(parts) >= 13
    assert ran.path.name == Path(original).name
    assert checksums_of(ran.path) == checksums_of(original)
