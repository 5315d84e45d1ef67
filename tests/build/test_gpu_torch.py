"""Torch extensions that cuwheel built compute right answers. Skips without a GPU, or without torch 2.11.

`cuwheel smoke` imports a package, loads its kernels on the GPU (the step `kernels`), and runs a test command (the step
`gpu-test`). `--no-old-cuda` leaves out its trial with an older CUDA on the library path.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- `gpu` skips the test on a machine with no GPU.
- `prepared.get` returns the folder of wheels that a named recipe builds. They may have been built on another machine.
"""

import importlib.util
import sys
from pathlib import Path

import pytest

from tests.support import prepared
from tests.support.kit import REPO_ROOT, run_checked, unzip_wheels

pytestmark = pytest.mark.gpu
# Each script compares a package's results and gradients with those of torch's own operations.
SCATTER = """
import torch, torch_scatter
x = torch.randn(10_000, 33, device="cuda", requires_grad=True)
index = torch.randint(100, (10_000,), device="cuda").sort().values
pointers = torch.searchsorted(index, torch.arange(101, device="cuda"))
groups = [x[index == number] for number in range(100)]
largest = torch.stack([group.amax(0) for group in groups])
means = torch.stack([group.mean(0) for group in groups])
torch.testing.assert_close(torch_scatter.scatter_max(x, index, 0)[0], largest)
torch.testing.assert_close(torch_scatter.segment_coo(x, index, reduce="mean"), means)
torch.testing.assert_close(torch_scatter.segment_csr(x, pointers, reduce="max"), largest)
ours = torch.autograd.grad(torch_scatter.segment_csr(x, pointers, reduce="mean").square().sum(), x)
torch.testing.assert_close(ours, torch.autograd.grad(means.square().sum(), x))
"""
CONVOLUTION = """
import torch
from causal_conv1d import causal_conv1d_fn
torch.backends.cudnn.allow_tf32 = False
x, weight, bias = (torch.randn(*shape, device="cuda", requires_grad=True) for shape in ((2, 64, 300), (64, 4), (64,)))
ours = causal_conv1d_fn(x, weight, bias, activation="silu")
theirs = torch.nn.functional.silu(torch.nn.functional.conv1d(x, weight[:, None], bias, padding=3, groups=64)[..., :300])
torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
gradients = [torch.autograd.grad(y.sum(), (x, weight, bias)) for y in (ours, theirs)]
torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
"""


@pytest.fixture
def assert_passes_on_gpu(gpu, cuwheel, tmp_path):
    """Return a function that smoke-tests a package, built by a recipe of `prepared`, with a test command.

    The environment also sees this Python's torch and pytest, so no network is needed.
    """
    torch = importlib.util.find_spec("torch")
    if torch is None:
        pytest.skip("this Python has no torch 2.11")
    torch_site = Path(torch.origin).parent.parent
    if not any(torch_site.glob("torch-2.11.*")):
        pytest.skip("this Python has no torch 2.11")
    pytest_site = Path(pytest.__file__).parent.parent

    def smoke(recipe, package, command):
        run_checked(sys.executable, "-m", "venv", "--without-pip", "env")
        site = next(tmp_path.glob("env/lib/*/site-packages"))
        (site / "more.pth").write_text(f"{torch_site}\n{pytest_site}")
        unzip_wheels(site, *prepared.get(recipe, tmp_path).glob("*.whl"))

        ran = cuwheel("smoke", package, "--python", "env", "--no-index", "--no-old-cuda", "--test-command", command)

        assert ran.code == 0, ran.out
        assert ran.step("kernels")["status"] == "passed", ran.out
        assert ran.step("gpu-test")["status"] == "passed", ran.out

    return smoke


def test_the_example_passes_its_tests(assert_passes_on_gpu):
    command = f"python -m pytest -q -p no:cacheprovider {REPO_ROOT}/examples/rmsnorm/tests"
    assert_passes_on_gpu("rmsnorm", "rmsnorm-example", command)


def test_torch_scatter_agrees_with_torch(assert_passes_on_gpu):
    Path("compare.py").write_text(SCATTER)
    assert_passes_on_gpu("torch_scatter", "torch-scatter", "python compare.py")


def test_causal_conv1d_agrees_with_torch(assert_passes_on_gpu):
    Path("compare.py").write_text(CONVOLUTION)
    assert_passes_on_gpu("causal_conv1d", "causal-conv1d", "python compare.py")
