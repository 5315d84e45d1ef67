import gemm
import numpy as np
import pytest

SHAPES = [(1, 1, 1), (3, 5, 7), (128, 64, 256), (257, 129, 33)]


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def test_a_product_worked_by_hand():
    assert gemm.matmul([[1, 2], [3, 4]], [[5, 6], [7, 8]]).tolist() == [[19, 22], [43, 50]]


@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
def test_matmul_matches_numpy(m, k, n):
    a, b = random(m, k), random(k, n)
    np.testing.assert_allclose(gemm.matmul(a, b), a @ b, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
def test_linear_matches_numpy(m, k, n):
    x, weight, bias = random(m, k), random(k, n), random(n)
    np.testing.assert_allclose(gemm.linear(x, weight, bias), x @ weight + bias, rtol=1e-4, atol=1e-4)


def test_leaky_relu_matches_numpy():
    x = random(1000).astype(np.float32)
    np.testing.assert_array_equal(gemm.leaky_relu(x, 0.25), np.where(x < 0, x * 0.25, x))


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="shapes"):
        gemm.matmul(np.ones((2, 3)), np.ones((2, 3)))
