"""A device for CuPy that is host memory. Kernels are compiled by NVRTC, and never executed.

So CuPy's own logic of shapes, dtypes and code generation runs, and no value means anything.
"""

import atexit
import ctypes
import os
import re
import sys
from types import SimpleNamespace

# By the numbers of cudaDeviceAttr: an H100, whose compute capability is 9.0.
ATTRIBUTES = {1: 1024, 8: 48 * 1024, 10: 32, 16: 132, 75: 9, 76: 0}
CUDA_VERSION = 12090
DEVICE_TO_HOST = 2
C_TYPES = {
    "PyObject *": ctypes.py_object,
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "intptr_t": ctypes.c_ssize_t,
}
# The rank, contiguity, index width and block size that a source is instantiated for.
GEOMETRY = re.compile(r"(CArray<[^;(),]*|CIndexer<|#define BLOCK_SIZE)[\d, ]*")


class HostDevice:
    """Make it before CuPy is imported, in a process of its own. NVRTC litters its folder."""

    def __init__(self, every_geometry):
        assert "cupy" not in sys.modules
        # CuPy's prebuilt CUB routines go straight to the driver, and must not find a real card.
        os.environ.update(CUDA_VISIBLE_DEVICES="", CUPY_CACHE_IN_MEMORY="1", CUPY_NVRTC_USE_PCH="1")
        self.scalar = None  # if set, what the host reads in the place of a count never computed
        self.misuses = []  # calls that CUDA or cuBLAS would refuse
        self.launches = self.products = 0
        self.compiled = {}  # from a source to its cubin and names, or to the compiler's error
        self._every_geometry = every_geometry
        self._blocks = {}
        self._kept = []
        atexit.register(os._exit, 0)  # CuPy would free its memory through callbacks that are gone
        self._replace_cuda()
        self._replace_cublas()
        self._replace_thrust()
        self._remember_compilations()

    def _replace_cuda(self):
        from cupy_backends.cuda.api import driver, runtime

        constants = {"getDevice": 0, "getDeviceCount": 1, "memGetInfo": (2**30, 2**30)}
        constants |= {"driverGetVersion": CUDA_VERSION, "runtimeGetVersion": CUDA_VERSION}
        constants |= {"getDeviceProperties": {"name": b"host memory", "warpSize": 32}}
        constants |= {"eventCreate": 1, "eventCreateWithFlags": 1, "eventQuery": 0}
        constants |= {"streamIsCapturing": 0, "pointerGetMemoryType": 0}
        idle = ["setDevice", "_ensure_context", "deviceSynchronize", "streamSynchronize"]
        idle += ["eventRecord", "eventSynchronize", "eventDestroy"]
        self._export(runtime, constants | dict.fromkeys(idle))
        self._export(runtime, dict.fromkeys(["malloc", "hostAlloc"], self._allocate))
        self._export(runtime, dict.fromkeys(["free", "freeHost"], self._free))
        self._export(runtime, dict.fromkeys(["memcpy", "memcpyAsync"], self._copy))
        self._export(runtime, dict.fromkeys(["memset", "memsetAsync"], self._set))
        self._export(runtime, {"deviceGetAttribute": lambda number, *_: ATTRIBUTES.get(number, 0)})
        self._export(driver, {"moduleLoadData": 1, "moduleGetFunction": 1, "moduleUnload": None})
        self._export(driver, {"funcGetAttribute": 1024, "launchKernel": self._launch})

    def _export(self, module, replacements):
        """Cython modules bind to each other's functions, on import, through a table of capsules."""
        name_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
        name_of = name_of(("PyCapsule_GetName", ctypes.pythonapi))
        capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
        capsule = capsule(("PyCapsule_New", ctypes.pythonapi))
        for name, given in replacements.items():
            if (original := module.__pyx_capi__.get(name)) is None:
                continue  # of another release
            function = given if callable(given) else lambda *_, constant=given: constant
            signature = ctypes.string_at(name_of(original)).decode().rstrip(")")
            types = re.split(r"\(|,", signature.replace("__pyx_skip_dispatch", ""))
            types = [C_TYPES[one.strip()] for one in types if one != "void"]
            callback = ctypes.PYFUNCTYPE(*types)(function)
            self._kept += [original, callback]
            module.__pyx_capi__[name] = capsule(callback, name_of(original), None)
            setattr(module, name, function)

    def _allocate(self, size, *_):
        block = ctypes.create_string_buffer(size + 512)
        address = (ctypes.addressof(block) + 511) & -512
        self._blocks[address] = block
        return address

    def _free(self, address, *_):
        self._blocks.pop(address, None)

    def _copy(self, target, source, size, kind, *_):
        if kind == DEVICE_TO_HOST and self.scalar is not None and size <= 8:
            source = self.scalar.to_bytes(size, sys.byteorder)
        ctypes.memmove(target, source, size)

    def _set(self, address, byte, size, *_):
        ctypes.memset(address, byte, size)

    def _launch(self, _function, *sizes):
        grid, (x, y, z) = sizes[:3], sizes[3:6]
        self.launches += 1
        if not (min(grid) > 0 and max(grid[1:]) < 2**16 and 0 < x * y * z <= 1024):
            self.misuses.append(f"a launch with the grid {grid} and the block {x, y, z}")

    def _replace_cublas(self):
        """CuPy's binding cannot be imported without the library, so it is the binding that goes."""
        from cupy_backends.cuda import libs

        def plain(handle, ta, tb, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, *rest):
            self._product(ta, tb, m, n, k, lda, ldb, rest[3])

        def strided(handle, ta, tb, m, n, k, alpha, a, a_type, lda, _, b, b_type, ldb, *rest):
            self._product(ta, tb, m, n, k, lda, ldb, rest[4])

        def typed_strided(handle, ta, tb, m, n, k, alpha, a, lda, _, b, ldb, *rest):
            self._product(ta, tb, m, n, k, lda, ldb, rest[3])

        def batched(handle, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
            self._product(ta, tb, m, n, k, lda, ldb, ldc)

        libs.cublas = sys.modules[f"{libs.__name__}.cublas"] = SimpleNamespace(
            CUBLASError=type("CUBLASError", (RuntimeError,), {}),
            getVersion=lambda handle: 120901,
            create=lambda: 1,
            destroy=lambda handle: None,
            gemmEx=plain,
            cgemmStridedBatched=typed_strided,
            gemmStridedBatchedEx=strided,
            **{f"{letter}gemmBatched": batched for letter in "sdcz"},
            CUBLAS_COMPUTE_32F=68,
            CUBLAS_COMPUTE_32F_PEDANTIC=69,
            CUBLAS_COMPUTE_64F=70,
            CUBLAS_COMPUTE_64F_PEDANTIC=71,
            CUBLAS_COMPUTE_32I=72,
            CUBLAS_COMPUTE_32F_FAST_TF32=77,
            CUBLAS_GEMM_DEFAULT=-1,
            CUBLAS_GEMM_DEFAULT_TENSOR_OP=99,
        )

    def _product(self, transposes_a, transposes_b, m, n, k, lda, ldb, ldc):
        self.products += 1
        rows = k if transposes_a else m, n if transposes_b else k, m
        if any(step < max(count, 1) for step, count in zip((lda, ldb, ldc), rows, strict=True)):
            self.misuses.append(f"a gemm with {rows} rows and leading dimensions {lda, ldb, ldc}")

    def _replace_thrust(self):
        """Its sorts are prebuilt, with nothing to compile, and go straight to the driver."""
        from cupy.cuda import thrust

        def launch(*_):
            self.launches += 1

        thrust.sort = thrust.argsort = launch

    def _remember_compilations(self):
        from cupy.cuda import compiler

        compile_source = compiler._compile_using_nvrtc_no_warning

        def once(source, options, arch, filename, names, *rest):
            assert arch == "90"
            text = source if self._every_geometry else GEOMETRY.sub(r"\1", source)
            key = text, options, tuple(names or ())
            if key not in self.compiled:
                try:
                    self.compiled[key] = compile_source(
                        source, options, arch, filename, names, *rest
                    )
                except compiler.CompileException as error:
                    self.compiled[key] = error
            if isinstance(self.compiled[key], Exception):
                raise self.compiled[key]
            return self.compiled[key]

        compiler._compile_using_nvrtc_no_warning = once
