"""What torch.compile made is checked, and never the eager function in its place."""

import pytest

import opconform

pytestmark = pytest.mark.torch


def checked(function):
    options = {"dtypes": "float32", "devices": "cpu", "scenarios": "random", "quick": True}
    return opconform.check("negative", function, array="torch", in_process=True, **options)


def test_each_shape_is_compiled_however_many_there_are():
    import torch

    graphs = []

    def wrong_after_the_first(graph, inputs):
        graphs.append(graph)
        return graph if len(graphs) == 1 else lambda *given: [out + 1 for out in graph(*given)]

    with torch._dynamo.config.patch(cache_size_limit=1):
        result = checked(torch.compile(lambda x: -x, backend=wrong_after_the_first))
        assert torch._dynamo.config.cache_size_limit == 1
    assert list(result.verdicts.values()) == ["fail"]
    assert len(graphs) > 1


def test_a_compiler_that_fails_is_not_passed_over():
    import torch

    def broken(graph, inputs):
        raise ValueError("no code for this graph")

    with torch._dynamo.config.patch(suppress_errors=True):
        assert "no code for this graph" in str(checked(torch.compile(lambda x: -x, backend=broken)))
