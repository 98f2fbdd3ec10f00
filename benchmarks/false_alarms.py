"""Correct kernels that round differently, at several seeds. No case may fail.

python benchmarks/false_alarms.py [SEEDS] [SECONDS for each kernel and seed]
"""

import os
import sys
from contextlib import closing

from opconform.conformance.run.options import Options
from opconform.conformance.run.run import executor_for
from opconform.conformance.selftest.rounding import VARIANTS
from opconform.conformance.selftest.trials import acquittal


def main(seeds=5, budget=6):
    kernels = [(name, kernel) for name, variant in VARIANTS.items() for kernel in variant]
    cases = alarms = 0
    for seed in range(1, seeds + 1):
        options = Options(seed=seed, budget=budget, jobs=os.cpu_count())
        with closing(executor_for(options)) as executor:
            futures = [executor.submit("cpu", acquittal, *pair) for pair in kernels]
            for pair, future in zip(kernels, futures, strict=True):
                result = future.result()
                cases, alarms = cases + result.cases, alarms + len(result.false_alarms)
                for alarm in result.false_alarms:
                    print(f"seed {seed}, {pair}: {alarm}")
        print(f"after seed {seed}: {alarms} false alarms in {cases:,} cases", flush=True)
    return int(alarms > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
