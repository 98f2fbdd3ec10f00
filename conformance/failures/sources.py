"""The part of a reproducer that defines the code under test. It is made where the backend is."""

import re
from pathlib import Path
from typing import NamedTuple

from opconform.backends import standalone
from opconform.backends.excerpt import Excerpt
from opconform.backends.loading import ARRAY_API, backend_reference, shipped
from opconform.backends.protocol import Backend
from opconform.backends.user_code import can_be_imported, root_and_name
from opconform.conformance.worker.call import Caller
from opconform.conformance.worker.convention import Convention
from opconform.spec.registry import all_kernels

_FROM_BACKEND = """backend = backend() if isinstance(backend, type) else backend
activate, from_numpy, to_numpy = backend.activate, backend.from_numpy, backend.to_numpy
kernel = backend.kernels[{kernel!r}]
"""
_IN_CONTEXT = """

def kernel(*tensors, _kernel=kernel, **attrs):
    with backend.around_call():
        return _kernel(*tensors, **attrs)
"""
_LOD_FROM_BACKEND = "with_lod, lod_of = backend.with_lod, backend.lod_of\n"


class SourceRequest(NamedTuple):
    options: list[str] | None  # that load the backend
    kernel: str
    is_invalid: bool  # whether the input is
    inputs: list[str]


class Source(NamedTuple):
    text: str  # empty for a function that no script could import
    convention: Convention  # by which it is called


def source_of(caller: Caller, request: SourceRequest) -> Source:
    options, kernel, is_invalid, inputs = request
    offered = caller.offered_as(kernel)
    text = _of_function(caller, options, offered, is_invalid) if options else ""
    if text and offered != kernel:
        text = _under_autograd(caller.backend, text, inputs[:-1])
    has_context = type(caller.backend).around_call is not Backend.around_call
    if options and _is_users_backend(options) and has_context:
        text += _IN_CONTEXT
    return Source(text, caller.convention(kernel))


def _is_users_backend(options: list[str]) -> bool:
    option, reference, *_ = options
    return option == "--backend" and not (reference in shipped() or reference.startswith(ARRAY_API))


def _under_autograd(backend: Backend, source: str, inputs: list[str]) -> str:
    excerpt = Excerpt(backend.library, reserved=re.findall(r"(?m)^(?:def )?(\w+)", source))
    excerpt.define("backward", backend.backward)
    excerpt.add(f"kernel = functools.partial(backward, kernel, {inputs})")
    return f"{source}\n\nimport functools\n{excerpt.source()}"


def _of_function(caller: Caller, options: list[str], kernel: str, is_invalid: bool) -> str:
    (option, reference, *_), backend = options, caller.backend
    needs_lod = _needs_lod(backend, kernel)
    if _is_users_backend(options):
        source = _importing(backend_reference(reference), "backend")
        source += _FROM_BACKEND.format(kernel=kernel) + "view = backend.view\n" * bool(backend.view)
        return source + _LOD_FROM_BACKEND * needs_lod
    if option == "--impl":
        source = f"{standalone.conversions(backend).strip()}\n\n\n{_importing(reference, 'kernel')}"
    else:
        source = standalone.conversions_and_implementation(backend, kernel, validated=is_invalid)
    return f"{source}\n\n{_lod_functions(backend)}" if needs_lod else source


def _needs_lod(backend: Backend, name: str) -> bool:
    kernel = all_kernels().get(name)  # a worker may not have loaded a user's op
    takes_list = kernel is None or any(map(kernel.takes_list, kernel.inputs))
    return takes_list and type(backend).lod_of is not Backend.lod_of


def _lod_functions(backend: Backend) -> str:
    excerpt = Excerpt(backend.library, reserved=["kernel"])
    excerpt.define("with_lod", backend.with_lod)
    excerpt.define("lod_of", backend.lod_of)
    return excerpt.source()


def _importing(reference: str, variable: str) -> str:
    """Source that finds an object as `load_object` does."""
    place, _, name = reference.rpartition(":")
    first, dot, rest = name.partition(".")
    path, module, searches = Path(place).resolve(), None, []
    if place.endswith(".py"):
        root, module = root_and_name(path)
        searches += [f"insert(0, {str(root)!r})"] * bool(module)
        searches += [f"append({str(path.parent)!r})"] * (not module or root != path.parent)
    else:
        top = place.partition(".")[0]
        is_local = Path(top).is_dir() or Path(f"{top}.py").is_file()
        searches += [f"insert(0, {str(Path.cwd())!r})"] * is_local
        module = place if can_be_imported(place.split(".")) else None
    lines = ["import sys"] * bool(searches) + [f"sys.path.{search}" for search in searches]
    if module:
        lines += [f"from {module} import {first} as {variable}"]
    elif place.endswith(".py"):
        lines += ["import runpy", f"{variable} = runpy.run_path({str(path)!r})[{first!r}]"]
    else:
        lines += ["import importlib", f"{variable} = importlib.import_module({place!r}).{first}"]
    lines += [f"{variable} = {variable}.{rest}"] * bool(dot)
    return "\n".join(lines) + "\n"
