"""Runs Paddle's registered operators on eager tensors.

This private route takes any out, out_grad or TensorArray, and is the same in every release.
"""

from typing import Any

import paddle
from paddle.base import core
from paddle.base.proto import framework_pb2


def run_operator(
    name: str,
    inputs: dict[str, list[paddle.Tensor]],
    attrs: dict[str, Any],
    output: str,
    count: int = 1,
) -> list[paddle.Tensor]:
    """The `count` tensors that an operator writes to its parameter `output`."""
    scope, description = core.Scope(), describe(name, attrs)
    bind_inputs(scope, description, inputs)
    variables = [f"{output}.{number}" for number in range(count)]
    description.outputs.add(parameter=output, arguments=variables)
    results = [scope.var(variable).get_tensor() for variable in variables]
    core.Operator.create(description.SerializeToString()).run(scope, core.CPUPlace())
    return [paddle.Tensor(result) for result in results]


def run_array_operator(
    name: str,
    arrays: dict[str, list[paddle.Tensor]],
    inputs: dict[str, list[paddle.Tensor]],
    attrs: dict[str, Any],
    output: str,
) -> list[paddle.Tensor]:
    """The same, where each of `arrays` and the output is one TensorArray."""
    scope, description = core.Scope(), describe(name, attrs)
    bind_inputs(scope, description, inputs)
    for parameter, tensors in arrays.items():
        description.inputs.add(parameter=parameter, arguments=[parameter])
        array = tensor_array(scope, parameter)
        for tensor in tensors:
            array.append(tensor.get_tensor())
    description.outputs.add(parameter=output, arguments=[output])
    results = tensor_array(scope, output)
    core.Operator.create(description.SerializeToString()).run(scope, core.CPUPlace())
    return [paddle.Tensor(results[position]) for position in range(len(results))]


def describe(name: str, attrs: dict[str, Any]) -> framework_pb2.OpDesc:
    description = framework_pb2.OpDesc(type=name)
    for key, value in attrs.items():
        if isinstance(value, bool):
            description.attrs.add(name=key, type=framework_pb2.BOOLEAN, b=value)
        elif isinstance(value, int):
            description.attrs.add(name=key, type=framework_pb2.INT, i=value)
        else:
            description.attrs.add(name=key, type=framework_pb2.INTS, ints=value)
    return description


def bind_inputs(
    scope: core.Scope, description: framework_pb2.OpDesc, inputs: dict[str, list[paddle.Tensor]]
) -> None:
    for parameter, tensors in inputs.items():
        variables = [f"{parameter}.{number}" for number in range(len(tensors))]
        description.inputs.add(parameter=parameter, arguments=variables)
        for variable, tensor in zip(variables, tensors, strict=True):
            # Shared, not copied, so that a kernel which writes to its input shows.
            scope.var(variable).get_tensor()._share_data_with(tensor.get_tensor())


def tensor_array(scope: core.Scope, name: str) -> Any:
    variable = scope.var(name)
    if hasattr(variable, "get_dense_tensor_array"):
        return variable.get_dense_tensor_array()
    return variable.get_lod_tensor_array()  # its name before Paddle 3


def fits_attribute(numbers: list[int]) -> bool:
    """Whether an operator's attribute, which has 32 bits, can hold each number."""
    return all(-(2**31) <= number < 2**31 for number in numbers)
