"""Giving a command shared options. Each is None unless given, so that settings can apply."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

import typer

from opconform.conformance.cli.start_up import free_users_code_at_exit
from opconform.conformance.run.shared_options import SHARED

Command = Callable[..., None]


def takes(*names: str, ignoring: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command these options. It gets them, over the settings, as its `settings` argument.

    `ignoring` names the settings that are not meant for this command.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(**arguments: Any) -> None:
            from opconform.conformance.run.settings import settings_under

            given = {name: arguments.pop(name) for name in names}
            ignored = [*ignoring, "backend"] if arguments.get("impl") else ignoring
            free_users_code_at_exit(settings := settings_under(given, ignored))
            command(settings=settings, **arguments)

        signature = inspect.signature(command, eval_str=True)
        own = [p for name, p in signature.parameters.items() if name != "settings"]
        shared = [_parameter(name) for name in SHARED if name in names]
        with_settings.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        with_settings.__annotations__ = {p.name: p.annotation for p in own + shared}
        return with_settings

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    kind, text, metavar, flag, _ = SHARED[name]
    flag = flag or f"--{name.replace('_', '-')}"
    option = typer.Option(None, *flag.split(), help=text, metavar=metavar, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind | None
    )
