"""Settings of the whole process that make a short command cheaper. They change no result."""

import atexit
import gc
import os


def economise() -> None:
    """It must come before NumPy is imported."""
    # OpenBLAS starts a thread for each core, and an idle one spins for 2^28 cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    gc.set_threshold(50_000)  # imports make many objects, and hardly any garbage
    atexit.register(gc.freeze)  # which spares the last collections
