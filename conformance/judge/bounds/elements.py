"""The values that some order of correctly rounded operations could give for an element."""

from opconform.conformance.judge.bounds.allowed import Allowed, Rectangle, only
from opconform.conformance.judge.bounds.products import product_bound
from opconform.conformance.judge.bounds.rounding import Rounding
from opconform.conformance.judge.bounds.steps import quotient_bound, steps_bound
from opconform.conformance.judge.bounds.sums import sum_bound
from opconform.spec.formulas.evaluation import evaluate
from opconform.spec.formulas.nodes import Element, Node, Product, Quotient, Sum
from opconform.spec.formulas.steps import StepwiseProduct


def bound_of(element: Element, rounding: Rounding) -> Allowed | None:
    """For a flat element that is written out. None where no bound covers what libraries do."""
    if not rounding.dtype.is_inexact:
        return only(evaluate(element, rounding.dtype))
    match element:
        case Product():
            return product_bound(element, rounding)
        case Sum():
            return sum_bound(element, rounding)
        case Quotient():
            return quotient_bound(element, rounding)
        case StepwiseProduct():
            return steps_bound(element, rounding)
    assert not isinstance(element, Node)
    real = only(element.real, signed_zero=rounding.signed_zero)
    if rounding.is_complex:
        return Rectangle(real, only(element.imag, signed_zero=rounding.signed_zero))
    return real
