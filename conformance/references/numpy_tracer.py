"""What a NumPy function is given in the place of its arrays, so that its steps become formulas."""

import math
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partialmethod
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import as_strided

from opconform.backends.host import NUMPY_DTYPES, HostArray
from opconform.conformance.references import moves
from opconform.conformance.references.array import Array, as_array, given
from opconform.conformance.references.errors import (
    NO_RULE,
    called,
    not_a_tensor,
    require_options,
    untraceable,
    users_line,
)
from opconform.conformance.references.inputs import Form, described, tensor_from, traced_dtype
from opconform.conformance.references.numpy_functions import FUNCTIONS, UFUNCS
from opconform.conformance.references.pointwise import as_stored, chosen
from opconform.conformance.references.storage import Geometry, Storage
from opconform.spec.dtypes import DType
from opconform.spec.formulas.nodes import Untraceable
from opconform.spec.indexing import Shape

_RESHAPING = ("reshape", "ravel", "squeeze", "expand_dims")
_METHODS = (
    *("sum", "mean", "prod", "max", "min", "any", "all", "argmax", "argmin", "var", "std", "dot"),
    *("cumsum", "cumprod", "argsort", "clip", "copy", "ravel", "repeat", "round", "squeeze"),
    *("swapaxes", "take"),
)
_PERMUTING = ("transpose", "swapaxes", "moveaxis", "matrix_transpose")


def traced(
    function: Callable[..., Any], forms: Sequence[Form], inputs: Sequence[Array]
) -> list[Array]:
    outputs = called(function, list(map(Traced.of, inputs)), described(forms))
    for output in outputs or [None]:
        if not isinstance(output, Traced | np.ndarray | np.generic):
            raise not_a_tensor(output)
    return [_operand(one if isinstance(one, Traced) else np.asarray(one)) for one in outputs]


class Traced(NDArrayOperatorsMixin):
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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **named: Any) -> Any:
        with _step(name := f"numpy.{ufunc.__name__}{f'.{method}' * (method != '__call__')}"):
            translate = UFUNCS.get(name.removeprefix("numpy."))
            return _computed(ufunc, translate, given, named)

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        with _step(f"numpy.{(name := function.__name__)}"):
            if name in ("shape", "ndim", "size", *_RESHAPING, *_PERMUTING):
                return self._rearranged(function, given[1:], named)
            if name in ("split", "array_split"):
                return self._split(function, *given[1:], **named)
            if name == "astype":
                return self.astype(given[1])
            return _computed(function, FUNCTIONS.get(name), given, dict(named))

    def __getitem__(self, key: Any) -> "Traced":
        with _step("indexing"):
            view, places = self._indexed(key)
            return Traced.of(moves.picked(view.array, places)) if any(places) else view

    def __setitem__(self, key: Any, value: Any) -> None:
        with _step("assignment"):
            new = as_array(as_stored(_operand(value), self._dtype))
            new = new.cast(self._dtype) if hasattr(value, "dtype") else new.typed(self._dtype)
            if (
                getattr(key, "dtype", None) == np.bool_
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

    def __array__(self, *_: Any, **named: Any) -> NoReturn:
        reason = "it needs values. Use numpy.where to choose, and numpy.zeros_like for a buffer"
        raise untraceable(users_line(), "conversion to a plain array or number", reason)

    __bool__ = __float__ = __int__ = __index__ = item = tolist = __array__

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        return Traced.of(self.array.cast(traced_dtype(np.dtype(dtype).name)))

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return np.ravel(np.copy(self))

    def _function(self, name: str, *given: Any, **named: Any) -> Any:
        return getattr(np, name)(self, *given, **named)

    def _write(self, new: Array) -> None:
        np.broadcast_to(_ghost(new.shape), self.shape)  # for NumPy's own error
        self._storage.write(self._geometry, new.broadcast_to(self.shape).typed(self._dtype))

    def _viewed(self, geometry: Geometry) -> "Traced":
        return Traced(self._storage, geometry, self._dtype)

    def _rearranged(self, function: Any, given: Any, named: Any) -> Any:
        if named.get("order", "C") != "C":
            raise Untraceable("only the order C is traced")
        ghost = function(_ghost(self.shape), *given, **named)
        if function.__name__ in _PERMUTING:
            one = as_strided(np.zeros(1, np.int8), (1,) * self.ndim, self._geometry.strides)
            strides = function(one, *given, **named).strides
            return self._viewed(Geometry(ghost.shape, strides, self._geometry.offset))
        if function.__name__ not in _RESHAPING:
            return ghost
        is_packed = self._geometry.strides == _row_major(self.shape).strides
        packed = self if is_packed else Traced.of(self.array)
        return packed._viewed(_row_major(ghost.shape)._replace(offset=packed._geometry.offset))

    def _split(self, function: Any, indices_or_sections: Any, axis: int = 0) -> list["Traced"]:
        parts = function(np.arange(self.shape[axis]), indices_or_sections)
        before = [slice(None)] * (axis % self.ndim)
        return [
            self[*before, slice(one[0], one[-1] + 1) if len(one) else slice(0)] for one in parts
        ]

    def _indexed(self, key: Any) -> tuple["Traced", list[Array | None]]:
        """The view that slices and numbers give, and the arrays that index its axes."""
        keys = list(key) if isinstance(key, tuple) else [key]
        has_arrays = any(isinstance(one, Traced | np.ndarray | list) for one in keys)
        at = next((n for n, one in enumerate(keys) if one is Ellipsis), len(keys))
        left = self.ndim - sum(one is not None and one is not Ellipsis for one in keys)
        if left < 0:
            raise IndexError(f"too many indices for an array of rank {self.ndim}")
        keys[at : at + 1] = [slice(None)] * left
        axes, offset = zip(self.shape, self._geometry.strides, strict=True), self._geometry.offset
        kept: list[tuple[int, int, Array | None]] = []
        for one in keys:
            length, stride = (1, 0) if one is None else next(axes)
            if one is None or isinstance(one, slice):
                taken = range(length)[one or slice(None)]
                kept.append((len(taken), stride * taken.step, None))
                offset += taken.start * stride
            elif has_arrays:
                kept.append(
                    (length, stride, _operand(one if isinstance(one, Traced) else np.asarray(one)))
                )
            else:
                offset += range(length)[one] * stride
        geometry = Geometry(tuple(n for n, _, _ in kept), tuple(s for _, s, _ in kept), offset)
        return self._viewed(geometry), [places for _, _, places in kept]


for _name in _METHODS:
    setattr(Traced, _name, partialmethod(Traced._function, _name))


@contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        yield
    except Untraceable as reason:
        raise untraceable(users_line(), name, reason) from None


def _computed(function: Any, translate: Any, given: Any, named: dict[str, Any]) -> Traced:
    """NumPy's own function, on arrays of one element, says which dtype the result has."""
    if translate is None:
        raise Untraceable(NO_RULE)
    out = named.pop("out", None)
    out = out[0] if isinstance(out, tuple) else out
    own = {key: value for key, value in named.items() if key != "dtype"}
    require_options(translate, given, own)
    with warnings.catch_warnings(action="ignore"):
        dtype = traced_dtype(_dtype_of(function, given, named).name)

    def read(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [read(one) for one in value]
        return array.widened_for(dtype) if isinstance(array := _operand(value), Array) else array

    result = translate(*read(given), **{key: read(value) for key, value in own.items()})
    if out is None:
        return Traced.of(result.typed(dtype))
    if not isinstance(out, Traced):
        raise Untraceable("it writes into a plain array. Use numpy.zeros_like for a buffer")
    out[...] = Traced.of(result.typed(dtype))
    return out


def _dtype_of(function: Any, given: Any, named: dict[str, Any]) -> np.dtype[Any]:
    def small(value: Any) -> Any:
        if isinstance(value, Traced | np.ndarray):
            return np.zeros((1,) * value.ndim, value.dtype)
        return type(value)(map(small, value)) if isinstance(value, list | tuple) else value

    if function.__name__ in ("take", "broadcast_to"):
        return given[0].dtype
    return function(*small(given), **{key: small(value) for key, value in named.items()}).dtype


def _operand(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return given(tensor_from(value))
    if isinstance(value, np.generic):
        return value.item()
    return value.array if isinstance(value, Traced) else value


def _ghost(shape: Shape) -> HostArray:
    """An array of a shape that takes no memory."""
    return np.broadcast_to(np.zeros((), bool), shape)


def _row_major(shape: Shape) -> Geometry:
    strides = list(accumulate(reversed(shape), operator.mul, initial=1))
    return Geometry(shape, tuple(reversed(strides[:-1])))
