import pytest
import rmsnorm
import torch


def expected(x, weight, epsilon=1e-6):
    x = x.double().cpu()
    return (x * torch.rsqrt(x.square().mean(-1, keepdim=True) + epsilon) * weight.double().cpu()).float()


@pytest.mark.parametrize("shape", [(1, 1), (7, 33), (4, 5, 4096), (0, 8)])
def test_it_agrees_with_the_formula(shape):
    x = torch.randn(shape, device="cuda")
    weight = torch.randn(shape[-1], device="cuda")
    torch.testing.assert_close(rmsnorm.rms_norm(x, weight).cpu(), expected(x, weight))


def test_it_runs_on_the_current_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(512, 512, device="cuda")
        x = (x @ x).T
        weight = torch.ones(512, device="cuda")
        torch.testing.assert_close(rmsnorm.rms_norm(x, weight).cpu(), expected(x, weight))


def test_a_wrong_shape_is_a_python_exception():
    with pytest.raises(RuntimeError, match="one value for each column"):
        rmsnorm.rms_norm(torch.ones(2, 3, device="cuda"), torch.ones(4, device="cuda"))
