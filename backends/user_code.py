"""Importing a user's files and modules, and naming what is in them."""

import importlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from keyword import iskeyword
from pathlib import Path
from types import ModuleType
from typing import Any

from opconform.spec.errors import UsageError, describe_error, innermost_frame, unknown


def load_object(reference: str) -> Any:
    """The object that FILE.py:NAME or MODULE:NAME refers to."""
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise UsageError(f"{reference!r} should have the form FILE.py:NAME or MODULE:NAME")
    found: Any = import_user_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            members = getattr(found, "__dict__", {}).items()
            names = [n for n, value in members if callable(value) and n[0] != "_"]
            mistake = unknown("name", part, names) if names else f"it does not define {part!r}"
            raise UsageError(f"{place}: {mistake}")
        found = getattr(found, part)
    return found


def reference_to(function: object) -> str | None:
    """What `load_object` takes to give this very function, if anything does."""
    module = sys.modules.get(getattr(function, "__module__", None) or "__main__")
    name = getattr(function, "__qualname__", "")
    if module is None or module.__name__ == "__main__":
        return None
    found: object = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is not function:
        return None
    return f"{module.__file__ if is_users_own(module) else module.__name__}:{name}"


def name_of(function: object) -> str:
    """An object with no name, such as a custom op of torch, goes by that of its class."""
    function = getattr(function, "func", function)  # of a partial
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def is_users_own(module: ModuleType) -> bool:
    """Whether a module is a source file that was not installed."""
    path = Path(getattr(module, "__file__", None) or "")
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return path.suffix == ".py" and not is_standard and not is_installed


def import_user_module(place: str) -> ModuleType:
    """Import a file, which may import its neighbours, or a module by name."""
    try:
        with _without_bytecode():
            if place.endswith(".py"):
                return _import_file(Path(place))
            with _searching_first(Path.cwd()):
                return importlib.import_module(place)
    except (Exception, SystemExit) as error:
        frame = innermost_frame(error, lambda file: Path(file).name == Path(place).name)
        where = f"{place}:{frame.lineno}" if frame else place
        cause = error if isinstance(error, UsageError) else describe_error(error)
        raise UsageError(f"cannot import {where}: {cause}") from None


def can_be_imported(parts: list[str]) -> bool:
    """Whether an import statement can spell the module whose name has these parts."""
    return all(part.isidentifier() and not iskeyword(part) for part in parts)


def root_and_name(path: Path) -> tuple[Path, str | None]:
    """The folder from which a file is imported, and its name there unless that is unusable."""
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    if not parts or not can_be_imported(parts):
        return path.parent, None
    if parts[0] in sys.modules:
        rival = getattr(sys.modules[parts[0]], "__file__", None) or "built-in"
    elif root == path.parent and (spec := importlib.util.find_spec(parts[0])):
        rival = spec.origin or path
    else:
        rival = path
    ours = (path, root / parts[0] / "__init__.py")
    return (root, ".".join(parts)) if Path(rival).resolve() in ours else (path.parent, None)


def _import_file(given: Path) -> ModuleType:
    path = given.resolve()
    if not path.is_file():
        raise UsageError("there is no such file")
    root, name = root_and_name(path)
    _search_last(path.parent)
    if name:
        with _searching_first(root):
            return importlib.import_module(name)
    # Its folder stays last, so that a file called torch.py can import torch.
    name = f"<{path}>".replace(".", "_")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_last(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


@contextmanager
def _searching_first(folder: Path) -> Iterator[None]:
    """Afterwards it is last, where its files cannot stand in for the modules that we import."""
    _search_last(folder)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        if str(folder) in sys.path:
            sys.path.remove(str(folder))


@contextmanager
def _without_bytecode() -> Iterator[None]:
    """A cache would litter the user's folder, and miss an edit made within the same second."""
    earlier, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = earlier
