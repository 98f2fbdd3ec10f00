"""Small products go without BLAS's threads, and the code under test keeps them."""

import subprocess
import sys

SCRIPT = """
import os, numpy
from opconform.backends.blas import blas_libraries, one_blas_thread

def threads():
    return {library["num_threads"] for library in blas_libraries().info()}

before = dict(os.environ)
with blas_libraries().limit(limits=2):
    with one_blas_thread():
        inside = threads()
    print(inside, threads(), os.environ == before)
"""


def test_the_limit_ends_and_leaves_no_variable_behind():
    ran = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert ran.stdout == "{1} {2} True\n", ran.stderr
