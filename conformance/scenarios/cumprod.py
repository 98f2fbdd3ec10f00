"""What cumprod has beyond the scenarios of its family."""

from opconform.conformance.cases.maker import Maker
from opconform.conformance.cases.steering import allowed_shape
from opconform.conformance.cases.suite import Suite
from opconform.conformance.scenarios.families import product
from opconform.conformance.scenarios.families.calls import differs
from opconform.spec.case import Case
from opconform.spec.dtypes import COMPLEX64, FLOAT32, INT32
from opconform.spec.registry import shipped

suite = Suite(*shipped("cumprod"))
differs(*suite.kernels, renamed={"negative_dims": "negative_dim"})

# It has an output for each element, so it takes fewer of these than a reduction.
suite.scenario(dtypes=[FLOAT32, INT32, COMPLEX64])(product.one_zero)
suite.scenario()(product.two_zeros)
suite.scenario()(product.rank_zero)
suite.scenario()(product.empty_axis)
suite.sized(longest=4100)(product.many_lines)


def in_mode(make: Maker, **mode: bool) -> Case:
    others, length = make.shape((0, 2), (1, 3), 4), make.integer(2, 5)
    dim = make.integer(0, len(others))
    shape = allowed_shape(make, (*others[:dim], length, *others[dim:]))
    return product.over(make, shape, product.allowed_axes(make, len(shape), [dim]), **mode)


@suite.scenario()
def inclusive(make: Maker) -> Case:
    """Neither exclusive nor reverse is set."""
    return in_mode(make, exclusive=False, reverse=False)


@suite.scenario()
def exclusive(make: Maker) -> Case:
    """Only exclusive is set."""
    return in_mode(make, exclusive=True, reverse=False)


@suite.scenario()
def reverse(make: Maker) -> Case:
    """Only reverse is set."""
    return in_mode(make, exclusive=False, reverse=True)


@suite.scenario()
def exclusive_reverse(make: Maker) -> Case:
    """Both exclusive and reverse are set."""
    return in_mode(make, exclusive=True, reverse=True)


@suite.enumerated()
def small_shapes(make: Maker) -> Case:
    """Ranks 1 and 2 with lengths 1 to 3, along each axis, in each mode."""
    shape = make.shape((1, 2), (1, 3))
    return product.over(make, shape, [make.integer(0, len(shape) - 1)])
