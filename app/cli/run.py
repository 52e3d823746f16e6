"""`ffec run`."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from .shared import reporting_errors, say

OPTIONS_END_AT_COMMAND = {"allow_interspersed_args": False}


@reporting_errors()
def run(
    command: Annotated[list[str], typer.Argument(help="The command and its arguments.")],
    level: Annotated[
        str | None, typer.Option(help="classic, lossless, standard (the default) or max.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(envvar="OPTIMIZER_CONFIG", help="A TOML settings file.")
    ] = None,
    log: Annotated[Path | None, typer.Option(help="Append the proxy's log to this file.")] = None,
    compact_at: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=10_000,
            help="Make Claude Code or Codex compact when its context reaches N tokens.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Give the savings as a line of JSON, on standard error.")
    ] = False,
) -> None:
    """Run a command through a private proxy in live mode, then print its cost and saving.

    Example: ffec run -- claude
    """
    from ..launch import processes
    from ..launch.plan import compacting_at, plan
    from ..launch.summary import closing_json, closing_lines, own_statement, summarise
    from ..settings.load import load_settings

    # Agents work in other people's repositories, whose config/ffec.toml must not choose where
    # the user's key goes.
    config = config or Path(os.devnull)
    port, began = processes.free_port(), time.time()
    settings = load_settings(config, level=level)
    planned = plan(command, os.environ, settings, port)
    if compact_at:
        planned = compacting_at(planned, compact_at)
    if planned.warning:
        say(planned.warning)
    with processes.running(port, planned, config, level, log) as session:
        status = processes.run_command(planned.command, planned.environment)
        metrics = processes.fetch(port, "/metrics")
    statement = own_statement(settings, began, session)
    if metrics is None:
        say("the proxy stopped before the command did. --log FILE keeps its log.")
    elif as_json:
        typer.echo(closing_json(summarise(metrics), statement), err=True)
    elif summarise(metrics).requests or not planned.warning:
        say(*closing_lines(summarise(metrics), statement))
    raise typer.Exit(status)
