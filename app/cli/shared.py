"""The options that several commands take, and how every command reports a problem."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from .. import UserError

Config = Annotated[
    Path | None, typer.Option(help="Settings file. Default: config/ffec.toml, if it exists.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def say(*lines: str) -> None:
    """Writes to standard error, since standard output holds the command's result alone."""
    from ..report.text import visible  # It loads rich, which a running proxy does not need.

    for line in lines:
        typer.echo(f"ffec: {visible(line)}", err=True)


@contextmanager
def reporting_errors(status: int | None = None) -> Iterator[None]:
    """Decorates a command, so that a `UserError` ends it with a message and no traceback."""
    try:
        yield
    except UserError as error:
        say(*str(error).split("\n"))
        raise typer.Exit(status or error.status) from None


def writable(page: Path | None) -> Path | None:
    """Checks `--html` before the work begins."""
    if page and not os.access(page if page.exists() else page.parent, os.W_OK):
        raise typer.BadParameter("its folder is missing or not writable")
    return page
