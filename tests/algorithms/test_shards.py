import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from tests.sharding import in_shards

pytest.importorskip("distributed")


class Holds:
    def __init__(self, matrix, axis):
        self.matrix, self.axis = matrix, axis

    def sharded(self, sharder):
        return {"matrix": sharder.matrix(self.matrix, self.axis)}


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


@pytest.mark.parametrize("seed", range(24))
def test_a_sharded_matrix_gives_the_rows_and_products_of_the_whole(seed):
    random = np.random.default_rng(seed)
    shape, axis, form = random.integers(1, 9, 2), seed % 2, [np.asarray, sp.csr_array][seed // 2 % 2]
    whole, left = (random.integers(-2, 3, size).clip(0).astype(float) for size in (shape, (3, shape[0])))
    rows = random.integers(0, shape[0], random.integers(0, 7))
    with in_shards(Holds(form(whole), axis), int(random.integers(1, 6))) as held:
        assert not isinstance(held.matrix, np.ndarray | sp.csr_array)
        assert_array_equal(dense(held.matrix[rows]), whole[rows])
        assert_array_equal(dense(held.matrix[1:5]), whole[1:5])
        assert_array_equal(dense(left @ held.matrix), left @ whole)
        assert_array_equal(dense(sp.csr_array(left) @ held.matrix), left @ whole)
