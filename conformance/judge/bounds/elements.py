"""The values that some order of correctly rounded operations could give for an element."""

from opconform.conformance.judge.bounds.allowed import Allowed, Box, only
from opconform.conformance.judge.bounds.precision import Precision
from opconform.conformance.judge.bounds.products import product_bound
from opconform.conformance.judge.bounds.steps import steps_bound
from opconform.conformance.judge.bounds.sums import sum_bound
from opconform.spec.elements import Element, Product, Quotient, StepwiseProduct, Sum
from opconform.spec.evaluation import evaluate


def bound_of(element: Element, precision: Precision) -> Allowed | None:
    """None where the bound would be too wide to say anything."""
    if not precision.dtype.is_inexact:
        return only(evaluate(element, precision.dtype))
    match element:
        case Product():
            return product_bound(element, precision)
        case Sum():
            return sum_bound(element, precision)
        case Quotient() | StepwiseProduct():
            return steps_bound(element, precision)
    real = only(element.real, signed_zero=precision.signed_zero)
    if precision.is_complex:
        return Box(real, only(element.imag, signed_zero=precision.signed_zero))
    return real
