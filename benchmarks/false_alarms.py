"""The correct ports, at several seeds. No case may fail.

python benchmarks/false_alarms.py [SEED ...]

Layouts, earlier calls, races and the largest tensors change no arithmetic, so they are left to
`opconform selftest`.
"""

import os
import sys
from contextlib import closing
from dataclasses import replace

from opconform.conformance.cases.suite import scenarios_of
from opconform.conformance.run.options import Options
from opconform.conformance.run.run import executor_for
from opconform.conformance.run.session import Session
from opconform.conformance.selftest.ports import PORTS
from opconform.conformance.selftest.trials import acquittal
from opconform.spec.registry import kernel_named


def acquittal_of_arithmetic(session, variant, kernel):
    names = tuple(
        one.name
        for one in scenarios_of(kernel_named(kernel)).values()
        if one.usual and not one.rule and one.order != "huge" and not one.has_several_calls
        if not one.name.startswith(("layout_", "large_t", "large_grids"))
    )
    return acquittal(Session(replace(session.options, scenarios=names)), variant, kernel)


def main(seeds):
    ports = [(name, kernel) for name, variant in PORTS.items() for kernel in variant]
    cases = alarms = 0
    for seed in seeds:
        with closing(executor_for(Options(seed=seed, jobs=os.cpu_count()))) as executor:
            futures = [executor.submit("cpu", acquittal_of_arithmetic, *port) for port in ports]
            for port, future in zip(ports, futures, strict=True):
                result = future.result()
                cases, alarms = cases + result.cases, alarms + len(result.false_alarms)
                for alarm in result.false_alarms:
                    print(f"seed {seed}, {port}: {alarm}", flush=True)
        print(f"after seed {seed}: {alarms} false alarms in {cases:,} cases", flush=True)
    return int(alarms > 0)


if __name__ == "__main__":
    sys.exit(main(list(map(int, sys.argv[1:])) or range(1, 6)))
