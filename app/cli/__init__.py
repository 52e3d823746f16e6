"""The `ffec` command. Each command imports what it needs when it runs, so `--help` is quick."""

from typing import Annotated

import typer

from .. import VERSION
from .eval import demo, evaluate, explain
from .ledger import ledger
from .model import model
from .report import PageIsOptional, report
from .run import OPTIONS_END_AT_COMMAND, run
from .serve import check, key_digest, serve

cli = typer.Typer(
    help="A reverse proxy that lowers LLM bills without breaking the provider's prompt cache.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(serve)
cli.command()(check)
cli.command()(demo)
cli.command(cls=PageIsOptional)(report)
cli.command("eval")(evaluate)
cli.command()(explain)
cli.command(context_settings=OPTIONS_END_AT_COMMAND)(run)
cli.command()(key_digest)
cli.add_typer(ledger, name="ledger")
cli.add_typer(model, name="model")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ffec {VERSION}")
        raise typer.Exit


@cli.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    cli(prog_name="ffec")
