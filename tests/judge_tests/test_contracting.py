"""A sum of products is the same by whichever route its shapes send it."""

import numpy as np
import pytest

from opconform.conformance.judge.pieces import Piece
from opconform.conformance.judge.scope import Scope


@pytest.mark.parametrize(
    ("left", "right"),
    [
        pytest.param((3, 4, 1), (3, 1, 5), id="few products"),
        pytest.param((2, 700, 3), (2, 700, 1), id="many tiny matrices"),
        pytest.param((11, 700), (11, 700), id="many short dot products"),
        pytest.param((3, 1, 900, 2), (900, 1), id="a factor that ignores the run"),
        pytest.param((9, 5, 30, 1), (9, 5, 1, 7), id="a stack of matrices"),
        pytest.param((1, 5000, 1), (1, 5000, 2), id="one term"),
    ],
)
def test_each_route_gives_the_exact_sum_of_integers(left, right):
    chance = np.random.default_rng(0)
    a, b = (chance.integers(-9, 10, shape) for shape in (left, right))
    products = a * b
    piece = Piece(0, Scope({}, products.ndim, products.size), len(products))
    np.testing.assert_array_equal(
        piece.contracted(a * 1.0, b * 1.0), products.sum(0) * 1.0, strict=True
    )
