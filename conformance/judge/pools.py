"""The balls of an element that is a function of a few inputs, each dealt from a small pool.

Each combination of values is evaluated once, and every result is then compared with its own.
"""

import math
from collections.abc import Callable

import numpy as np

from opconform.conformance.cases.arrays import ArrayData, Deal, array_of
from opconform.conformance.judge.balls import Ball
from opconform.conformance.judge.scope import Scope
from opconform.conformance.judge.walk import BLOCK, Walk
from opconform.reports.stored import POOL_SIZE, codes_from
from opconform.spec.dtypes import UINT8
from opconform.spec.formulas.formula import Reference, elements_in
from opconform.spec.formulas.functions import Function
from opconform.spec.formulas.nodes import Coordinate, Load, Node, Several, Where
from opconform.spec.tensor import Tensor

_WORTH_A_TABLE = 2**13  # elements of the output


def tabulated(
    root: Node, size: int, evaluate: Callable[[Node, Scope], Ball], walk: Walk
) -> Callable[[Scope], Ball] | None:
    """What looks up the balls of a scope, if an output of this size repeats its combinations."""
    if size < _WORTH_A_TABLE or not (inputs := _inputs_of(root)):
        return None
    if not any(isinstance(one, Function) for one in elements_in(root)):
        return None  # arithmetic alone is quicker than looking it up
    tensors = [loads[0].tensor for loads in inputs]
    shape = [POOL_SIZE if _deal_of(tensor) else tensor.size for tensor in tensors]
    if max(shape) > POOL_SIZE or not 0 < math.prod(shape) <= min(size // 2, BLOCK):
        return None
    table, codes = Scope({}, len(shape), math.prod(shape)), []
    for axis, (tensor, loads) in enumerate(zip(tensors, inputs, strict=True)):
        deal = _deal_of(tensor)
        pool = np.resize(array_of(deal.pool if deal else tensor.data, tensor.dtype), shape[axis])
        table.loads |= dict.fromkeys(
            map(id, loads), pool.reshape(-1, *[1] * len(shape[axis + 1 :]))
        )
        picks = codes_from(deal.seed, tensor.size) if deal else bytes(range(tensor.size))
        picked = Tensor(UINT8, tensor.shape, ArrayData(np.frombuffer(picks, np.uint8)))
        codes.append(Load(picked, loads[0].operands))
    whole = evaluate(root, table).moved(lambda values: np.broadcast_to(values, shape).ravel())

    def looked_up(scope: Scope) -> Ball:
        places = walk.plain(codes[0], scope).astype(np.intp)
        for length, code in zip(shape[1:], codes[1:], strict=True):
            places = places * length + walk.plain(code, scope)
        return whole.moved(lambda values: values.take(places))

    return looked_up


def _deal_of(tensor: Tensor) -> Deal | None:
    origin = getattr(tensor.data, "origin", None)
    return origin if isinstance(origin, Deal) else None


def _inputs_of(root: Node) -> list[list[Load]]:
    """The loads of each input element. There are none if it depends on more than their values."""
    inputs: dict[object, list[Load]] = {}
    for node in elements_in(root, with_indices=False):
        if isinstance(node, Coordinate | Reference | Several | Where):
            return []
        if isinstance(node, Load):
            inputs.setdefault((id(node.tensor), *map(id, node.operands)), []).append(node)
    return list(inputs.values())
