"""The scenarios that a kernel gets by naming its family. They read its typed parameters."""

from opconform.conformance.scenarios.families import contract, elementwise, index, normalise

__all__ = ["contract", "elementwise", "index", "normalise"]
