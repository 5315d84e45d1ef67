import numpy as np
import pytest
import sparse


def matrix(rows, columns):
    """A random matrix, dense and as CSR."""
    generator = np.random.default_rng((rows, columns))
    dense = generator.standard_normal((rows, columns)) * (generator.random((rows, columns)) < 0.3)
    dense[0, 0] = 1
    at_rows, at_columns = dense.nonzero()
    return dense, np.searchsorted(at_rows, np.arange(rows + 1)), at_columns, dense[at_rows, at_columns]


def test_a_product_worked_by_hand():
    assert sparse.matvec([0, 2, 3], [0, 2, 1], [1, 2, 3], [4, 5, 6]).tolist() == [16, 15]


@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (1000, 300)])
def test_matvec_and_row_sums_match_numpy(shape):
    dense, indptr, indices, data = matrix(*shape)
    x = np.linspace(-1, 2, shape[1])
    np.testing.assert_allclose(sparse.matvec(indptr, indices, data, x), dense @ x, atol=1e-4)
    np.testing.assert_allclose(sparse.row_sums(indptr, data), dense.sum(axis=1), atol=1e-4)


def test_an_expression_is_compiled_linked_and_run():
    x = np.linspace(0, 3, 1000)
    np.testing.assert_allclose(sparse.apply("sqrtf(x) * 2 + 1", x), np.sqrt(x) * 2 + 1, rtol=1e-6)


def test_a_bad_expression_gives_the_compilers_message():
    with pytest.raises(RuntimeError, match='"y" is undefined'):
        sparse.apply("y", [1])
