"""The earlier path of examples/gpu_run.py."""

import runpy
from pathlib import Path

runpy.run_path(
    str(Path(__file__).resolve().parents[1] / "examples/gpu_run.py"), run_name="__main__"
)
