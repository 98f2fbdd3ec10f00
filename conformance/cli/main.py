"""The entry point. It imports next to nothing until it knows that no standby will answer."""

import os

from opconform.conformance.cli import standby


def main(arguments: list[str] | None = None) -> None:
    if arguments is None and standby.note_command():
        if order := os.environ.get(standby.VARIABLE):
            from opconform.conformance.cli.standby_round import stand_by

            stand_by(order, _run)
        standby.hand_over()
    _run(arguments)


def _run(arguments: list[str] | None = None) -> None:
    from opconform.conformance.cli.commands import app
    from opconform.conformance.cli.start_up import as_a_command

    with as_a_command():
        app(arguments, prog_name="opconform")
