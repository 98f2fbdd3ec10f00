"""Cuts functions out of their modules, with all that they use, to make one flat script."""

import ast
import inspect
import symtable
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache, partial
from importlib.util import resolve_name
from types import FunctionType, ModuleType
from typing import Any

from opconform.backends.user_code import is_users_own
from opconform.spec.errors import UsageError

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


class Excerpt:
    """A script that grows by `define`. Names that would clash gain a trailing underscore.

    Code of opconform, and code outside any installed library, is copied. The rest is imported.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self._names: dict[tuple[str, str], str] = {}  # (module, global) to the script's name for it
        self._imports: dict[str, str] = {}  # the script's name to the statement that binds it
        self._statements: list[str] = []

    def source(self) -> str:
        imports = sorted(self._imports.values(), key=lambda line: (line.startswith("from"), line))
        return "\n\n\n".join(filter(None, ["\n".join(imports), *self._statements])) + "\n"

    def add(self, statement: str) -> None:
        self._statements.append(statement)

    def define(self, name: str, value: Any) -> None:
        """Bind a name to a function. Raises UsageError if its source cannot stand alone."""
        if getattr(value, "__name__", None) == name:
            self._taken.discard(name)
        else:
            self._taken.add(name)
        if (expression := self._expression(value)) != name:
            self.add(f"{name} = {expression}")

    def _expression(self, value: Any) -> str:
        if isinstance(value, partial):
            arguments = [self._expression(item) for item in (value.func, *value.args)]
            arguments += [f"{key}={self._expression(item)}" for key, item in value.keywords.items()]
            return f"{self._import('functools', 'partial', 'partial')}({', '.join(arguments)})"
        if isinstance(value, ModuleType):
            return self._import(value.__name__, None, value.__name__.replace(".", "_"))
        with suppress(ValueError, SyntaxError):
            ast.literal_eval(repr(value))
            return repr(value)
        name = getattr(value, "__name__", "")
        module = sys.modules.get(getattr(value, "__module__", ""))
        if module is None or getattr(module, name, None) is not value:
            raise UsageError(f"{value!r} is not a module-level function, so no script can hold it")
        if _is_copied(module):
            return self._copy(module, name)
        return self._import(module.__name__, name, name)

    def _free(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _import(self, module: str, member: str | None, name: str) -> str:
        """Import a module or a member of one, as `name` if that is free."""

        def statement(alias: str) -> str:
            start = f"from {module} import {member}" if member else f"import {module}"
            return start if alias == (member or module) else f"{start} as {alias}"

        for alias, existing in self._imports.items():
            if existing == statement(alias):
                return alias
        name = self._free(name)
        self._imports[name] = statement(name)
        return name

    def _copy(self, module: ModuleType, name: str) -> str:
        """Add what binds a global of a module, after all that it uses. Returns its new name."""
        key = module.__name__, name
        if key in self._names:
            return self._names[key]
        node = deepcopy(_binding(module, name))
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._names[key] = self._follow_import(module, node, name)
            return self._names[key]
        self._names[key] = self._free(name)
        value = getattr(module, name)
        if isinstance(node, ast.FunctionDef) and _is_undecorated(value, module):
            node.decorator_list = []
        node = ast.fix_missing_locations(_WithoutAnnotations().visit(node))
        used = [each for each in _globals_of(ast.unparse(node)) if each in vars(module)]
        renamed = {each: self._copy(module, each) for each in [name, *used]}
        for part in ast.walk(node):
            if isinstance(part, ast.Name):
                part.id = renamed.get(part.id, part.id)
        if isinstance(node, _DEFINITIONS):
            node.name = renamed[name]
        self.add(ast.unparse(node))
        return renamed[name]

    def _follow_import(
        self, module: ModuleType, node: ast.Import | ast.ImportFrom, name: str
    ) -> str:
        alias = next(alias for alias in node.names if _bound_by(alias) == name)
        value = getattr(module, name)
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "opconform":
            raise UsageError(f"{module.__name__} uses the module {name} whole. Import its names.")
        if isinstance(node, ast.Import):
            if not alias.asname and "." in alias.name:
                self._imports[alias.name] = f"import {alias.name}"
            return self._import(alias.name if alias.asname else name, None, name)
        origin = resolve_name("." * node.level + (node.module or ""), module.__package__)
        if _is_copied(sys.modules[origin]) and not isinstance(value, ModuleType):
            return self._copy(sys.modules[origin], alias.name)
        return self._import(origin, alias.name, name)


def _is_copied(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] == "opconform" or is_users_own(module)


def _is_undecorated(value: Any, module: ModuleType) -> bool:
    """Whether a function's decorators left it as it was, as those that only register it do."""
    return (
        isinstance(value, FunctionType)
        and value.__globals__ is vars(module)
        and value.__closure__ is None
    )


def _binding(module: ModuleType, name: str) -> ast.stmt:
    """The last top-level statement of a module that binds a name."""
    for node in reversed(_statements_of(inspect.getsource(module))):
        match node:
            case ast.FunctionDef(name=bound) | ast.ClassDef(name=bound) if bound == name:
                return node
            case ast.Assign([ast.Name(bound)]) | ast.AnnAssign(ast.Name(bound)) if bound == name:
                return node
            case ast.Import(names) | ast.ImportFrom(_, names) if name in map(_bound_by, names):
                return node
    raise UsageError(f"no plain top-level statement of {module.__name__} defines {name}")


@lru_cache(maxsize=32)
def _statements_of(source: str) -> list[ast.stmt]:
    return ast.parse(source).body


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _globals_of(source: str) -> list[str]:
    def walk(scope: symtable.SymbolTable) -> Iterator[str]:
        for symbol in scope.get_symbols():
            if symbol.is_global() and symbol.is_referenced():
                yield symbol.get_name()
        for inner in scope.get_children():
            yield from walk(inner)

    return list(walk(symtable.symtable(source, "<excerpt>", "exec")))


class _WithoutAnnotations(ast.NodeTransformer):
    """Removes docstrings and annotations, except those of a class, which may define its fields."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        if ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.body = [
            part if isinstance(part, ast.AnnAssign) else self.visit(part) for part in node.body
        ]
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.Assign([node.target], node.value) if node.value else ast.Pass()
