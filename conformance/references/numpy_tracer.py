"""What a NumPy function is given in the place of its arrays, so that its steps become formulas."""

import math
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partialmethod
from itertools import accumulate, dropwhile
from typing import Any, NamedTuple, NoReturn, SupportsIndex, TypeAlias, cast, overload

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from opconform.backends.host import NUMPY_DTYPES, HostArray
from opconform.conformance.references import moves
from opconform.conformance.references.array import Array, Operand, as_array, given
from opconform.conformance.references.errors import (
    NO_RULE,
    called,
    line_being_traced,
    not_a_tensor,
    require_options,
    untraceable,
)
from opconform.conformance.references.inputs import Form, described, tensor_from, traced_dtype
from opconform.conformance.references.numpy_functions import FUNCTIONS, UFUNCS
from opconform.conformance.references.pointwise import as_filling, chosen
from opconform.conformance.references.storage import Geometry, Storage
from opconform.spec.dtypes import BOOL, DType
from opconform.spec.formulas.nodes import Untraceable
from opconform.spec.indexing import Ints, Shape

# Each of NumPy's functions has its own arguments and results, which only NumPy checks.
NumpyFunction: TypeAlias = Callable[..., Any]
Value: TypeAlias = "Traced | HostArray | np.generic | float"

_VIEWING = (
    *("reshape", "ravel", "squeeze", "expand_dims", "flip", "broadcast_to", "diagonal"),
    *("transpose", "swapaxes", "moveaxis", "matrix_transpose", "split", "array_split"),
    *("sliding_window_view", "shape", "ndim", "size"),
)
# These take a list for an array: all that they are given by position, and under these keywords.
_OF_ARRAYS = ("where", "clip", "dot", "outer", "einsum", "full_like")
_ARRAY_KEYWORDS = ("a_min", "a_max", "min", "max", "b", "fill_value")
_METHODS = (
    *("sum", "mean", "prod", "max", "min", "any", "all", "argmax", "argmin", "var", "std", "dot"),
    *("cumsum", "cumprod", "argsort", "copy", "ravel", "repeat", "round", "squeeze"),
    *("swapaxes", "take", "diagonal"),
)


class _KeptAxis(NamedTuple):
    length: int
    stride: int
    places: Array | None = None  # if an array indexes it


def traced(
    function: Callable[..., object], forms: Sequence[Form], inputs: Sequence[Array]
) -> list[Array]:
    outputs = called(function, list(map(Traced.of, inputs)), described(forms))
    for output in outputs or [None]:
        if not isinstance(output, Traced | np.ndarray | np.generic):
            raise not_a_tensor(output)
    return list(map(_array, outputs))


class Traced(NDArrayOperatorsMixin):
    is_scalar = False  # as NumPy's are: a copy, which += replaces

    def __init__(self, storage: Storage, geometry: Geometry, dtype: DType) -> None:
        self._storage, self._geometry, self._dtype = storage, geometry, dtype
        self.shape, self.dtype = geometry.shape, NUMPY_DTYPES[dtype.name]
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    @classmethod
    def of(cls, array: Array) -> "Traced":
        array.formula.tree()  # now, so that a mistake is found at its own line
        geometry = _row_major(array.shape)
        return cls(Storage(array, geometry), geometry, array.dtype)

    @property
    def array(self) -> Array:
        return self._storage.read(self._geometry)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *given: object, **named: object
    ) -> "Traced":
        with _step(name := f"numpy.{ufunc.__name__}{f'.{method}' * (method != '__call__')}"):
            translate = UFUNCS.get(name.removeprefix("numpy."))
            return _computed(ufunc, translate, list(map(_unlisted, given)), named)

    def __array_function__(
        self,
        function: NumpyFunction,
        types: object,
        given: Sequence[object],
        named: Mapping[str, object],
    ) -> object:
        with _step(f"numpy.{(name := function.__name__)}"):
            if name in _VIEWING and given:
                return self._rearranged(function, given[1:], named)
            if name == "astype":
                return self.astype(*given[1:], **named)  # type: ignore[arg-type]  # NumPy's to check
            if name in _OF_ARRAYS:
                given = list(map(_unlisted, given))
                named = {
                    key: _unlisted(value) if key in _ARRAY_KEYWORDS else value
                    for key, value in named.items()
                }
            elif name in ("concatenate", "stack") and given and isinstance(given[0], Iterable):
                given = [list(map(_unlisted, given[0])), *given[1:]]
            return _computed(function, FUNCTIONS.get(name), given, dict(named))

    def __getitem__(self, key: object) -> "Traced":
        with _step("indexing"):
            view, places = self._indexed(key)
            if any(places):
                return _result(moves.picked(view.array, places))
            has_ellipsis = any(one is ... for one in (key if isinstance(key, tuple) else [key]))
            return view if view.ndim or has_ellipsis else _result(view.array)

    def __setitem__(self, key: object, value: "Value | list[float] | tuple[float, ...]") -> None:
        with _step("assignment"):
            filling = _array(value) if isinstance(value, list | tuple) else _operand(value)
            new = as_array(as_filling(filling, self._dtype)).typed(self._dtype)
            new = new.fitted(tuple(dropwhile(lambda length: length == 1, new.shape)))
            if (
                isinstance(key, Traced | np.ndarray | np.generic)
                and key.dtype == np.bool_
                and key.shape == self.shape
                and new.size == 1
            ):
                return self._write(chosen(_operand(key), new, self.array))
            view, places = self._indexed(key)
            return view._write(moves.put(view.array, places, new, False) if any(places) else new)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Traced"]:
        return (self[row] for row in range(len(self)))

    def __array__(self, *_: object, **named: object) -> NoReturn:
        reason = "it needs values. Use numpy.where to choose, and numpy.zeros_like for a buffer"
        raise untraceable(line_being_traced(), "conversion to a plain array or number", reason)

    __bool__ = __float__ = __int__ = __index__ = item = tolist = __array__

    @property
    def T(self) -> "Traced":
        return self._function("transpose")

    @property
    def mT(self) -> "Traced":
        return self._function("swapaxes", -1, -2)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Traced":
        if not copy and dtype == self.dtype:
            return self
        return Traced.of(self.array.cast(traced_dtype(np.dtype(dtype).name)))

    def reshape(self, *shape: int | Ints, **named: object) -> "Traced":
        return self._function("reshape", shape[0] if len(shape) == 1 else shape, **named)

    def transpose(self, *axes: int | Ints | None) -> "Traced":
        return self._function("transpose", axes[0] if len(axes) == 1 else axes or None)

    def clip(self, min: object = None, max: object = None, **named: object) -> "Traced":
        """Unlike the function, the method takes a lower limit alone."""
        return self._function("clip", min, max, **named)

    def flatten(self) -> "Traced":
        return self._function("copy")._function("ravel")

    def fill(self, value: Value) -> None:
        self[...] = value

    def _function(self, name: str, *given: object, **named: object) -> "Traced":
        function: Callable[..., Traced] = getattr(np, name)
        return function(self, *given, **named)

    def _write(self, new: Array) -> None:
        np.broadcast_to(_ghost(new.shape), self.shape)  # for NumPy's own error
        self._storage.write(self._geometry, new.broadcast_to(self.shape).typed(self._dtype))

    def _viewed(self, geometry: Geometry) -> "Traced":
        return Traced(self._storage, geometry, self._dtype)

    def _rearranged(
        self, function: NumpyFunction, given: Sequence[object], named: Mapping[str, object]
    ) -> object:
        """NumPy does it to bytes that lie as the elements do, and so says which are views."""
        if any(isinstance(one, str) and one != "C" for one in (*given, *named.values())):
            raise Untraceable("only the order C is traced")
        shape, strides, offset = self._geometry if self.size else _row_major(self.shape)
        reach = sum(abs(stride) * length for stride, length in zip(strides, shape, strict=True))
        memory = np.empty(offset + reach + 1, np.int8)
        found = function(np.ndarray(shape, np.int8, memory, offset, strides), *given, **named)

        def as_traced(one: HostArray | np.generic) -> "Traced":
            if isinstance(one, np.generic) or not np.may_share_memory(one, memory):
                copy = (
                    self.array.fitted(one.shape)
                    if one.size
                    else Array(one.shape, self._dtype, lambda _: 0)
                )
                return Traced.of(copy)
            start = one.ctypes.data - memory.ctypes.data
            return self._viewed(Geometry(one.shape, one.strides, start))

        if isinstance(found, list):
            return list(map(as_traced, found))
        return as_traced(found) if isinstance(found, np.ndarray | np.generic) else found

    def _indexed(self, key: object) -> tuple["Traced", list[Array | None]]:
        """The view that slices and numbers give, and the arrays that index its axes."""
        keys = list(key) if isinstance(key, tuple) else [key]
        has_arrays = any(isinstance(one, Traced | np.ndarray | list | tuple | bool) for one in keys)
        at = next((n for n, one in enumerate(keys) if one is Ellipsis), len(keys))
        left = self.ndim - sum(one is not None and one is not Ellipsis for one in keys)
        if left < 0:
            raise IndexError(f"too many indices for an array of rank {self.ndim}")
        if has_arrays and not left and 0 < at < len(keys) - 1:  # which still keeps them apart
            raise Untraceable("an ellipsis between its indices stands for no axis. Leave it out")
        keys[at : at + 1] = [slice(None)] * left
        axes, offset = zip(self.shape, self._geometry.strides, strict=True), self._geometry.offset
        kept: list[_KeptAxis] = []
        for one in keys:
            length, stride = (1, 0) if one is None else next(axes)
            if one is None or isinstance(one, slice):
                taken = range(length)[one or slice(None)]
                kept.append(_KeptAxis(len(taken), stride * taken.step))
                offset += taken.start * stride
            elif has_arrays:
                kept.append(_KeptAxis(length, stride, _array(one)))
            else:
                offset += range(length)[cast(SupportsIndex, one)] * stride
        shape, strides = tuple(axis.length for axis in kept), tuple(axis.stride for axis in kept)
        return self._viewed(Geometry(shape, strides, offset)), [axis.places for axis in kept]


for _name in _METHODS:
    setattr(Traced, _name, partialmethod(Traced._function, _name))


@contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        yield
    except Untraceable as reason:
        raise untraceable(line_being_traced(), name, reason) from None


def _computed(
    function: NumpyFunction,
    translate: Callable[..., Array] | None,
    given: Sequence[object],
    named: dict[str, object],
) -> Traced:
    """NumPy's own function, on arrays of at most one element, gives the dtype or raises."""
    if translate is None:
        raise Untraceable(NO_RULE)
    out = named.pop("out", None)
    out = out[0] if isinstance(out, tuple) else out
    own = {key: value for key, value in named.items() if key != "dtype"}
    require_options(translate, given, own)
    with warnings.catch_warnings(action="ignore"):
        dtype = _dtype_of(function, given, named)

    def read(value: object) -> object:
        if isinstance(value, list | tuple):
            return [read(one) for one in value]
        if not isinstance(array := _operand(value), Array):
            return array
        if function is np.full_like or function is np.empty_like:
            return array.cast(dtype)
        # For a ufunc that gives truth values, the dtype is that of the result alone.
        if named.get("dtype") and not (dtype is BOOL and isinstance(function, np.ufunc)):
            array = array.narrowed_for(dtype)
        return array.cast(dtype) if array.has_floats_within(dtype) else array.widened_for(dtype)

    result = translate(*map(read, given), **{key: read(value) for key, value in own.items()})
    if out is None:
        is_buffer = function.__name__.endswith(("_like", "copy"))
        return (Traced.of if is_buffer else _result)(result.typed(dtype))
    if not isinstance(out, Traced):
        raise Untraceable("it writes into a plain array. Use numpy.zeros_like for a buffer")
    if out.is_scalar:
        return _result(result.typed(dtype))
    out[...] = Traced.of(result.typed(dtype))
    return out


def _result(array: Array) -> Traced:
    result = Traced.of(array)
    result.is_scalar = not array.rank
    return result


def _dtype_of(
    function: NumpyFunction, given: Sequence[object], named: Mapping[str, object]
) -> DType:
    def small(value: object) -> object:
        if isinstance(value, Traced | np.ndarray):
            return np.zeros([min(length, 1) for length in value.shape], value.dtype)
        return type(value)(map(small, value)) if isinstance(value, list | tuple) else value

    if function is np.take:
        return traced_dtype(np.asarray(small(given[0])).dtype.name)
    result = function(*map(small, given), **{key: small(value) for key, value in named.items()})
    return traced_dtype(result.dtype.name)


def _unlisted(value: object) -> object:
    return np.asarray(value) if isinstance(value, list | tuple) else value


def _array(value: object) -> Array:
    if isinstance(value, Traced):
        return value.array
    copy = np.array(value, order="C")  # since the reference may go on to change it
    return given(tensor_from(copy))


@overload
def _operand(value: Value) -> Operand: ...
@overload
def _operand(value: object) -> object: ...
def _operand(value: object) -> object:
    """What is neither an array nor a number, such as an option, stays as it is."""
    if isinstance(value, Traced | np.ndarray):
        return _array(value)
    return value.item() if isinstance(value, np.generic) else value


def _ghost(shape: Shape) -> HostArray:
    """An array of a shape that takes no memory."""
    return np.broadcast_to(np.zeros((), bool), shape)


def _row_major(shape: Shape) -> Geometry:
    strides = list(accumulate(reversed(shape), operator.mul, initial=1))
    return Geometry(shape, tuple(reversed(strides[:-1])))
