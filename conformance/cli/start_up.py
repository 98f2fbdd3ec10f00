"""What surrounds a command in its process: settings that make it cheaper, and how errors end it."""

import atexit
import gc
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from opconform.conformance.cli.streams import protect_stdout
from opconform.spec.errors import UsageError


@contextmanager
def as_a_command() -> Iterator[None]:
    _economise()
    protect_stdout()
    try:
        # Hypothesis would otherwise leave a cache in the user's folder.
        cache = Path(tempfile.gettempdir(), f"opconform-hypothesis-{getattr(os, 'getuid', int)()}")
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache))
        yield
    except (UsageError, OSError) as error:  # such as a full disk, or no temporary folder
        from opconform.reports.text import printable

        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        traceback.print_exc()  # a fault of ours, which must not look like a failure's exit 1
        sys.exit(2)


def _economise() -> None:
    """It must come before NumPy is imported, and changes no result."""
    # OpenBLAS starts a thread for each core, and an idle one spins for 2^28 cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    gc.set_threshold(50_000)  # imports make many objects, and hardly any garbage
    # Hypothesis cannot see that a frozen object holds its own generator, and warns of that.
    warnings.filterwarnings("ignore", "It looks like `register_random`")
    atexit.register(gc.freeze)  # which spares the last collections


def free_users_code_at_exit(settings: Mapping[str, object]) -> None:
    """What is frozen is never freed, and a library such as Triton then reports a page of leaks."""
    if settings.get("op") or settings.get("in_process"):
        atexit.unregister(gc.freeze)
        atexit.register(gc.unfreeze)
