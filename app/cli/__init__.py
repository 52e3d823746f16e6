"""The `ffec` command. Each command imports what it needs when it runs, so `--help` is quick."""

import typer

from app.cli.demo import demo
from app.cli.eval import evaluate
from app.cli.explain import explain
from app.cli.model import model
from app.cli.run import OPTIONS_END_AT_COMMAND, run
from app.cli.serve import serve

cli = typer.Typer(
    help="A reverse proxy that lowers LLM bills without fighting the provider's prompt cache.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(serve)
cli.command()(demo)
cli.command("eval")(evaluate)
cli.command()(explain)
cli.command(context_settings=OPTIONS_END_AT_COMMAND)(run)
cli.add_typer(model, name="model")


def main() -> None:
    cli(prog_name="ffec")
