"""Steps that work element by element, under the names that torch gives them."""

import math
import operator
from collections.abc import Callable
from functools import partial

from opconform.conformance.references.array import (
    Array,
    Operand,
    as_array,
    is_integer,
    mapped,
    truncated,
    truth,
)
from opconform.spec.dtypes import BOOL, INT64, DType
from opconform.spec.formulas import functions
from opconform.spec.formulas.functions import Function, cos, exp, log, rsqrt, sin, sqrt
from opconform.spec.formulas.nodes import (
    Absolute,
    Derived,
    Element,
    Floor,
    Nearest,
    Negative,
    Node,
    Operation,
    Product,
    Quotient,
    Sum,
    Truth,
    Untraceable,
)
from opconform.spec.formulas.reductions import Greatest, Least
from opconform.spec.formulas.steps import Cast, QuotientByNumber
from opconform.spec.formulas.uncertain import compared, either, wins

_MOST_FACTORS = 8  # of a whole power that is taken as a product


def negative(x: Element) -> Element:
    return Negative(x) if isinstance(x, Node) else -x


def divided(x: Element, y: Element) -> Element:
    """Libraries may divide by a number by multiplying with its reciprocal."""
    if isinstance(y, Node) or not y:
        return Quotient(x, y)
    has_exact_reciprocal = not 0.5 < abs(math.frexp(y.real)[0]) < 1
    return Product(x, 1 / y) if has_exact_reciprocal else QuotientByNumber(x, float(y.real))


def rsqrt_of_size(is_above: Operation, x: Element) -> Element:
    """Where `is_above` holds of x and 0, the sign of x is dropped: pow makes inf of -0."""
    size = Absolute(x) if isinstance(x, Node) else abs(x)
    return either(compared(is_above, x, 0), rsqrt(size), rsqrt(x))


def power(x: Element, y: Element, inverse_root: Callable[[Element], Element] = rsqrt) -> Element:
    if not isinstance(y, int | float):
        return functions.power(x, y)
    if y in (0, 1):
        return x if y else 1
    if abs(y) == 0.5:
        return sqrt(x) if y > 0 else inverse_root(x)
    if abs(y) <= _MOST_FACTORS and y == int(y):
        return Product(*[x] * int(y)) if y > 0 else Quotient(1, power(x, -y))
    return functions.power(x, y)


def sign(x: Element) -> Element:
    """That of NaN is 0."""
    return either(compared(operator.gt, x, 0), 1, either(compared(operator.lt, x, 0), -1, 0))


def negation(x: Element) -> Truth:
    holds = truth(x)
    return ~holds if isinstance(holds, Node) else not holds


def is_infinite(x: Element) -> Truth:
    return compared(operator.eq, Absolute(x), math.inf)


def is_nan(x: Element) -> Truth:
    return negation(compared(operator.le, x, math.inf))


def as_stored(number: Operand, dtype: DType) -> Operand:
    """A number that a dtype does not hold, which a kernel may round to it or keep wide."""
    if isinstance(number, Array) or not dtype.is_inexact:
        return number
    is_held = number != number or dtype.cast(number) == number
    return number if is_held else Array((), dtype, lambda _: Cast(number, dtype), is_view=True)


def as_filling(value: Operand, dtype: DType) -> Operand:
    """A value that is written into a tensor, where an integer loses its fraction."""
    if isinstance(value, Array):
        return value.cast(dtype)
    return as_stored(value, dtype) if dtype.is_inexact else dtype.cast(value)


def _dtype_among(*operands: Operand) -> DType:
    """That of the first array, to which the numbers are converted."""
    return next(one.dtype for one in operands if isinstance(one, Array))


def comparison(operation: Operation, x: Operand, y: Operand) -> Array:
    dtype = _dtype_among(x, y)
    compare, operands = partial(compared, operation), [_comparable(one, dtype) for one in (x, y)]
    if any(overflows(one, dtype) for one in operands):
        return one_of(mapped(compare, *_numbers_in(dtype, *operands)), mapped(compare, *operands))
    return mapped(compare, *(as_stored(one, dtype) for one in operands))


def _numbers_in(dtype: DType, *operands: Operand) -> list[Operand]:
    return [one if isinstance(one, Array) else dtype.cast(one) for one in operands]


def overflows(number: Operand, dtype: DType) -> bool:
    if isinstance(number, Array) or not dtype.is_inexact:
        return False
    return dtype.largest < abs(number) < math.inf


def one_of(first: Array, second: Array) -> Array:
    """Where two readings differ, a kernel may follow either. A tie stands for that choice."""
    return mapped(lambda a, b: either(compared(wins, a, a), a, b), first, second)


def _comparable(operand: Operand, dtype: DType) -> Operand:
    """The judge computes with int64, in which a larger integer would wrap."""
    if not isinstance(operand, int) or INT64.lowest <= operand <= INT64.largest:
        return operand
    return float(operand) if dtype.is_inexact else math.inf if operand > 0 else -math.inf


def chosen(condition: Operand, then: Operand, otherwise: Operand) -> Array:
    for dtype in [one.dtype for one in (then, otherwise) if isinstance(one, Array)][:1]:
        then, otherwise = as_stored(then, dtype), as_stored(otherwise, dtype)
    return mapped(lambda c, a, b: either(truth(c), a, b), condition, then, otherwise)


def clamp(x: Operand, low: "Operand | None" = None, high: "Operand | None" = None) -> Array:
    """It is one step, since a limit of a wider dtype must not be wrapped to that of x."""
    given = {kind: one for kind, one in ((Greatest, low), (Least, high)) if one is not None}

    def element(value: Element, *limits: Element) -> Element:
        for extreme, limit in zip(given, limits, strict=True):
            value = extreme(value, limit)
        return value

    dtype = _dtype_among(x, *given.values())
    return mapped(element, *(as_stored(one, dtype) for one in (x, *given.values())))


def _product(x: Operand, y: Operand) -> Array:
    """A mask leaves an integer or makes it 0, even one that overflowed."""
    if all(isinstance(one, Array) and not one.dtype.is_inexact for one in (x, y)):
        for mask, other in ((x, y), (y, x)):
            if as_array(mask).dtype is BOOL:
                return chosen(mask, other, 0)
    return mapped(Product, x, y)


def scaled(x: Operand, factor: float) -> Operand:
    return x if factor == 1 else mapped(Product, x, factor)


def truncated_quotient(x: Operand, y: Operand) -> Array:
    has_floats = any(as_array(one).dtype.is_inexact for one in (x, y))

    def element(x: Element, y: Element) -> Element:
        is_exact = not has_floats and is_integer(x) and is_integer(y)
        return Quotient(x, y) if is_exact else truncated(divided(x, y))

    return mapped(element, x, y)


def _with_jumps(function: Callable[[Element, Element], Element], x: Operand, y: Operand) -> Array:
    """A number is rounded to the tensor's dtype first, which moves the jumps."""
    if (dtype := _dtype_among(x, y)).is_inexact:
        x, y = _numbers_in(dtype, x, y)
    return mapped(function, x, y)


def _on_bits(operation: Operation, x: Operand, y: Operand) -> Array:
    def element(x: Element, y: Element) -> Element:
        if not (is_integer(x) and is_integer(y)):
            raise Untraceable("it is traced for integers that do not come from floats")
        # The sums make it arithmetic, which wraps, and no index, which has no such operators.
        return Sum(Derived(operation, Sum(x, 0), y), 0)

    return mapped(element, x, y)


def _bitwise(name: str, operation: Operation, *operands: Operand) -> Array:
    if all(one.dtype is BOOL if isinstance(one, Array) else type(one) is bool for one in operands):
        return POINTWISE[f"logical_{name}"](*operands)
    return _on_bits(operation, *(*operands, -1)[:2])  # ~x is x ^ -1


_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.xor}

_OF_ELEMENTS: dict[str, Callable[..., Element]] = {
    "add": Sum,
    "sub": lambda x, y: Sum(x, negative(y)),
    "div": divided,
    "neg": negative,
    "abs": Absolute,
    "sign": sign,
    "pow": power,
    "square": lambda x: Product(x, x),
    "reciprocal": lambda x: Quotient(1, x),
    "floor": Floor,
    "ceil": lambda x: Negative(Floor(Negative(x))),
    "round": Nearest,
    "trunc": truncated,
    "exp2": lambda x: exp(Product(x, math.log(2))),
    "log2": lambda x: Product(log(x), 1 / math.log(2)),
    "log10": lambda x: Product(log(x), 1 / math.log(10)),
    "tan": lambda x: Quotient(sin(x), cos(x)),
    "sinh": partial(Function, "sinh"),
    "cosh": lambda x: Product(Sum(exp(x), exp(negative(x))), 0.5),
    "erfc": partial(Function, "erfc"),
    "isnan": is_nan,
    "isinf": is_infinite,
    "isfinite": lambda x: compared(operator.lt, Absolute(x), math.inf),
    "logical_not": negation,
    "logical_and": lambda x, y: truth(x) & truth(y),
    "logical_or": lambda x, y: truth(x) | truth(y),
    "logical_xor": lambda x, y: (truth(x) | truth(y)) & negation(truth(x) & truth(y)),
}
_OF_ELEMENTS |= {
    name: getattr(functions, name)
    for name in (
        *("exp", "expm1", "log", "log1p", "sqrt", "rsqrt"),
        *("sin", "cos", "tanh", "erf", "sigmoid"),
    )
}

POINTWISE: dict[str, Callable[..., Array]] = (
    {name: partial(mapped, function) for name, function in _OF_ELEMENTS.items()}
    | {
        name: partial(comparison, getattr(operator, name))
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    }
    | {
        name: partial(_with_jumps, getattr(functions, name))
        for name in ("floor_divide", "remainder")
    }
    | {f"bitwise_{name}": partial(_bitwise, name, one) for name, one in _BITWISE.items()}
    | {"bitwise_left_shift": partial(_on_bits, operator.lshift)}
    | {"bitwise_right_shift": partial(_on_bits, operator.rshift)}
    | {"maximum": clamp, "minimum": lambda x, y: clamp(x, None, y)}
    | {"mul": _product, "where": chosen, "clamp": clamp}
)
