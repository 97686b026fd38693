import numpy as np
import pytest

from wiw_core.whittaker import whittaker


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("count", [3, 4, 40])
def test_it_solves_the_penalised_least_squares_problem(order, count):
    random = np.random.default_rng(count)
    values, weights = random.normal(size=(count, 2)), random.random(count)
    differences = np.diff(np.eye(count), order, axis=0)
    system = np.diag(weights) + 3.0 ** (2 * order) * differences.T @ differences
    np.testing.assert_allclose(
        whittaker(values, 3.0, order, weights), np.linalg.solve(system, weights[:, None] * values)
    )
