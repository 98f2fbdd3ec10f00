"""Commands that record a run, whose earlier outputs must not outlive a mistake in the request."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from opconform.conformance.run.shared_options import OUTPUTS
from opconform.spec.errors import UsageError


class RecordingCommand(TyperCommand):
    """It covers the mistakes that stop a command before its own code can take over the files."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        words = args[:]
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if getattr(error, "exit_code", 0):  # --help ends by raising, too
                lenient: Any = {"resilient_parsing": True, "ignore_unknown_options": True}
                _retire_outputs(self.make_context(ctx.info_name, words, **lenient).params)
            raise

    def invoke(self, ctx: Any) -> Any:
        from opconform.conformance.run.settings import settings_under

        try:
            settings_under({})
        except UsageError:
            _retire_outputs(ctx.params)
            raise
        return super().invoke(ctx)


def _retire_outputs(given: dict[str, Any]) -> None:
    from opconform.conformance.cli.outputs import Outputs
    from opconform.conformance.run.settings import output_paths_set

    paths = {name: Path(given[name]) for name in OUTPUTS if given.get(name)}
    # The first mistake is the one to report.
    with suppress(UsageError):
        paths = output_paths_set() | paths
    with suppress(UsageError), Outputs(paths):
        pass
