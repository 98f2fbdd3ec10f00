"""Correct NumPy ports of kernels as they are written for GPUs and SIMD, to expose false alarms.

Each works in float32, or in the data's dtype where that is not a 16-bit float.
"""

from opconform.conformance.selftest.ports import (
    attention,
    elementwise,
    norms,
    order,
    products,
    softmax,
    sums,
)
from opconform.conformance.selftest.ports.shared import Ports


def _by_variant(*families: Ports) -> Ports:
    variants: Ports = {}
    for family in families:
        for kernel, ports in family.items():
            for variant, port in ports.items():
                variants.setdefault(variant, {})[kernel] = port
    return variants


PORTS = _by_variant(
    softmax.BY_KERNEL,
    norms.BY_KERNEL,
    products.BY_KERNEL,
    elementwise.BY_KERNEL,
    sums.BY_KERNEL,
    order.BY_KERNEL,
    attention.BY_KERNEL,
)
