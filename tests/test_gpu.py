"""The grid against real launches. Skips without a GPU."""

import pytest

from conftest import DRIVER
from cuwheel.catalog import releases
from kernels import compiled
from kit import python, unpack, wheel

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    "units",
    [
        ["sm_90"],
        ["sm_90a"],
        ["compute_90a"],
        ["sm_80"],
        ["sm_100"],
        ["sm_100f"],
        ["compute_80"],
        ["compute_100"],
        ["sm_80 compute_80"],
        ["sm_90", "sm_80"],
    ],
    ids="+".join,
)
def test_the_grid_agrees_with_a_launch(gpu, request, offline, tmp_path, units):
    arch, cuda = gpu
    path = wheel(tmp_path, "demo", files={"demo/liba.so": compiled(request.getfixturevalue("toolkit"), *units)})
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
