"""Backends that misbehave. Each runs on the host, even those with a device named "cuda"."""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from opconform import per_device
from opconform.backends.host import DIRT
from opconform.backends.numpy_backend import NumpyArrays, NumpyBackend

right_kron = NumpyBackend.kernels["kron"]
calls = itertools.count(1)


def kron_that(misbehave):
    """A backend whose kron misbehaves if x has several elements. Its other kernels are right."""

    def kron(x, y):
        if x.size > 1:
            misbehave()
        return right_kron(x, y)

    return with_kron(kron)


def with_kron(kron):
    return type("Unruly", (NumpyBackend,), {"kernels": {**NumpyBackend.kernels, "kron": kron}})


def segfault(*_, **__):
    os.write(2, b"last words\n")
    ctypes.string_at(0)


def spin():
    Path("hanging").touch()
    while True:
        pass


def hang_on_request(x):
    """In a dtype that comes late, so that some cells have finished."""
    if x.dtype == np.int64 and Path("please-hang").exists():
        spin()


def allocate():
    kept = []
    while len(kept) < 200:  # so that a broken limit cannot take the machine down
        kept.append(np.ones(2**24, np.uint8))
    spin()


def flood():
    os.write(1, b'{"type": "footer"}\n' * 5000)
    os.write(2, b"\xff noise\n" * 10_000)


def close_output():
    os.closerange(0, 3)


class Panic(BaseException):
    pass


def panic():
    raise Panic("out of cheese")


def start_child():
    subprocess.Popen(["sleep", "600"])


def fork_once():
    """Both processes return. Only the first call forks, or their number would double with each."""
    if next(calls) == 1:
        os.fork()


Aborts = kron_that(os.abort)
ExitsAtOnce = kron_that(lambda: os._exit(0))
Exits = kron_that(lambda: sys.exit(0))
ExitsWithWords = kron_that(lambda: sys.exit("no licence"))
Panics = kron_that(panic)
KillsItsGroup = kron_that(lambda: os.killpg(0, signal.SIGKILL))
ClosesEverything = kron_that(lambda: os.closerange(3, 256))
FloodsAndSegfaults = kron_that(lambda: (flood(), segfault()))
StartsChildAndSegfaults = kron_that(lambda: (start_child(), segfault()))
HangsInC = kron_that(lambda: ctypes.PyDLL(None).sleep(600) or ctypes.PyDLL(None).sleep(600))
StartsChildAndHangs = kron_that(lambda: (start_child(), spin()))
Allocates = kron_that(allocate)
Floods = kron_that(flood)
ClosesOutput = kron_that(close_output)
StartsChildren = kron_that(start_child)
Forks = kron_that(fork_once)
CrashesLater = kron_that(lambda: next(calls) == 10 and segfault())
leaked = []
Leaks = kron_that(lambda: (leaked.append(np.ones(2**17, np.uint8)), time.sleep(0.002)))


class CrashesOnEverything(NumpyBackend):
    kernels = dict.fromkeys(NumpyBackend.kernels, segfault)


class HangsOnEverything(NumpyBackend):
    kernels = dict.fromkeys(NumpyBackend.kernels, lambda *_, **__: spin())


HangsOnRequest = with_kron(lambda x, y: hang_on_request(x) or right_kron(x, y))


def flip_unless_empty(x, axis):
    return segfault() if x.size == 0 else NumpyBackend.kernels["flip"](x, axis=axis)


class Mixed(NumpyBackend):
    """One kernel always crashes, one sometimes does, one is wrong, and the rest are right."""

    kernels = NumpyBackend.kernels | {
        "cumprod": segfault,
        "flip": flip_unless_empty,
        "kron": lambda x, y: right_kron(abs(x), y),
    }


def wrong_later(x, y):
    return right_kron(x, y) + (next(calls) > 5)


def varying(scale):
    """Right the first time that it sees an input."""
    seen = set()

    def kron(x, y):
        key = x.shape, y.shape, x.tobytes(), y.tobytes()
        is_repeat = key in seen
        seen.add(key)
        return scale(right_kron(x, y)) if is_repeat else right_kron(x, y)

    return kron


def leaves_last_unwritten(x, y):
    shape = (1,) * max(y.ndim - x.ndim, 0) + x.shape, (1,) * max(x.ndim - y.ndim, 0) + y.shape
    out = np.empty([a * b for a, b in zip(*shape, strict=True)], x.dtype)
    out.reshape(-1)[:-1] = np.reshape(right_kron(x, y), -1)[:-1]
    return out


def other_nan(result):
    return np.where(np.isnan(result), -result, result)


WrongLater = with_kron(wrong_later)
VariesHarmlessly = with_kron(varying(other_nan))
VariesBadly = with_kron(varying(lambda result: result + 1))
LeavesUnwritten = with_kron(leaves_last_unwritten)


class PretendCard(NumpyArrays):
    """A test double. Its "cuda" is the host, and after one bad call every call fails."""

    name = "pretend"
    devices = ("cpu", "cuda")
    is_broken = False

    @property
    def kernels(self):
        return {"kron": self.kron}

    def kron(self, x, y):
        return right_kron(x, y)

    def activate(self, device):
        assert "PRETEND_DEVICE" not in os.environ, "another device's settings leaked"
        os.environ["PRETEND_DEVICE"] = self.device = device

    def hardware(self, device):
        return "a test double on the host"

    def device_of(self, array):
        return self.device

    def fail_if_broken(self, *_):
        if self.is_broken:
            raise RuntimeError("illegal address")


class FatalError(PretendCard):
    def kron(self, x, y):
        self.is_broken |= x.size > 1 and x.dtype == np.float32
        return right_kron(x, y)

    synchronize = PretendCard.fail_if_broken


class LateFatalError(FatalError):
    """The error shows only when the next call is being prepared."""

    synchronize = NumpyArrays.synchronize
    dirty_memory = PretendCard.fail_if_broken

    def is_fatal(self, error):
        return "illegal address" in str(error)


class FatalErrorInOwnWords(FatalError):
    def kron(self, x, y):
        out = super().kron(x, y)
        if self.is_broken:
            raise RuntimeError("Triton Error [CUDA]: misaligned address")
        return out


class RefusedLaunch(FatalError):
    def kron(self, x, y):
        raise RuntimeError("CUDA error: invalid configuration argument")


class DividesRoughly(PretendCard):
    """Each quotient is one unit too large, and only its "cuda" owns up to that."""

    precision = per_device(cpu="standard", cuda="fast_math")
    flushes_subnormals = per_device(cpu=["float32"], cuda=[])

    @property
    def kernels(self):
        return {"divide": lambda x, y: np.nextafter(x / y, np.sign(x / y) * np.inf)}

    def unsupported(self, kernel, dtype):
        return "not on the host" if (dtype, self.checked_device) == ("float64", "cpu") else None

    def library_settings(self):
        return {"rough": self.device == "cuda"}


class WrongDevice(PretendCard):
    def device_of(self, array):
        return "cpu"


class NeedsCard(PretendCard):
    def kron(self, x, y):
        if self.device == "cuda":
            assert os.environ["MACHINE"] == "with-card"
            hang_on_request(x)
        return right_kron(x, y)


class BadConversions(NumpyBackend):
    def from_numpy(self, array, device):
        if array.dtype == np.int32:
            segfault()
        if array.dtype == np.float64:
            return array.astype(np.float32)
        if array.dtype == np.float16 and array.size > 1000:
            raise ValueError("too long")
        return array.copy()


def wrapping_expand(x, expand_times):
    """Its output index is an int32, which wraps and then reads from the wrong place."""
    out = np.tile(x, expand_times)
    flat = out.reshape(-1)
    flat[2**31 :] = flat[: max(flat.size - 2**31, 0)]
    return out


class IndexWraps(NumpyBackend):
    kernels = NumpyBackend.kernels | {"legacy_expand": wrapping_expand}


def clearing_expand(x, *, expand_times):
    out = np.tile(x, expand_times)
    x[...] = 0
    return out


class ClearsInput(NumpyBackend):
    kernels = NumpyBackend.kernels | {"legacy_expand": clearing_expand}


class LittleMemory(NumpyBackend):
    def free_memory(self, device):
        return 2**30


class KeepsBlocks(NumpyBackend):
    """Its allocator hands out the last block again, and its gradient never clears that."""

    def __init__(self):
        self._kept = {}
        self.kernels = {"strided_slice_grad": self._uncleared}

    def dirty_memory(self, sizes, device):
        self._kept = {size: np.full(size, DIRT, np.uint8) for size in sizes}

    def _uncleared(self, x, out_grad, **attrs):
        right = NumpyBackend.kernels["strided_slice_grad"](x, out_grad, **attrs)
        if (block := self._kept.pop(right.nbytes, None)) is None:
            return right
        out = block.view(right.dtype).reshape(right.shape)
        np.copyto(out, right, where=right.view(bool))
        return out
