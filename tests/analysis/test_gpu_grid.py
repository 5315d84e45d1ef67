"""The grid against real launches. Skips without a GPU."""

import pytest

from cuwheel.catalog import releases
from tests.support import prepared
from tests.support.kit import DRIVER, python, unpack

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("units", prepared.GRID, ids="+".join)
def test_the_grid_agrees_with_a_launch(gpu, offline, tmp_path, tmp_path_factory, units):
    arch, cuda = gpu
    (path,) = (prepared.get("grid", tmp_path_factory.getbasetemp()) / "+".join(units)).iterdir()
    ran = offline("check", path, "--arch", arch, "--driver", cuda)
    row = next(row["drivers"] for row in ran.wheel["grid"] if row["arch"] == arch)
    launch = (
        f"import ctypes; a = ctypes.CDLL('{unpack(tmp_path / 'site', path)}/demo/liba.so');"
        f" print(max(getattr(a, f'launch{{n}}')() for n in range({len(units)})))"
    )
    runs, runs_without_jit = (
        python(launch, **DRIVER, CUDA_DISABLE_PTX_JIT=off, CUDA_CACHE_DISABLE=1).stdout == "0\n" for off in (0, 1)
    )
    assert row[str(releases.parse_driver(cuda))] == ("native" if runs_without_jit else "JIT" if runs else "fails")
    assert ran.code == (0 if runs else 1)
