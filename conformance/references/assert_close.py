"""Judging one result against the reference that a test already has."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from opconform.backends.host import HostArray
from opconform.conformance.cases.packed import pack_array
from opconform.conformance.cases.scenario import Trial
from opconform.conformance.failures.record import Found, failure_record
from opconform.conformance.judge.judge import Judge
from opconform.conformance.judge.precision import precision_named
from opconform.conformance.references.inputs import tensor_from
from opconform.conformance.references.kernel import ReferenceKernel, output_names
from opconform.conformance.references.outputs import outputs_of
from opconform.conformance.references.reference import Reference
from opconform.conformance.worker.messages import Reply
from opconform.reports.terminal import describe_failure
from opconform.spec.case import Case
from opconform.spec.errors import UsageError
