"""`ffec ledger`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from .. import UserError
from .shared import Config, reporting_errors, say

_ROWS_AT_ONCE = 5_000

ledger = typer.Typer(
    help="Manage the ledger that ffec report reads.",
    epilog="Example: ffec ledger import ~/.local/state/ffec/ledger.sqlite3",
    no_args_is_help=True,
)


@ledger.command("import")
@reporting_errors()
def import_files(
    files: Annotated[
        list[Path], typer.Argument(exists=True, dir_okay=False, help="ledger.sqlite3 files.")
    ],
    config: Config = None,
) -> None:
    """Copy SQLite ledgers into the PostgreSQL database at LEDGER_URL. It is safe to repeat.

    Example: ffec ledger import pod-1.sqlite3 pod-2.sqlite3
    """
    from ..report.text import visible
    from ..settings.load import load_settings
    from ..stores.ledger import LedgerError, open_ledger, read_rows

    settings = load_settings(config)
    if not settings.ledger_url:
        raise UserError("set LEDGER_URL to the PostgreSQL database to import into")
    target = open_ledger(settings)

    is_whole = True
    for file in files:
        gaps: list[str] = []
        rows, count = read_rows(file, gaps.append), 0
        try:
            while batch := list(islice(rows, _ROWS_AT_ONCE)):
                count += len(batch) - target.append(batch)
        except LedgerError as error:
            problems = [str(error)]
        else:
            problems = [f"{file} is damaged, and the import lacks {gap}" for gap in gaps]
            typer.echo(visible(f"{file}: {count:,} requests are in {target.name}"))
        say(*problems)
        is_whole &= not problems
    target.close()
    raise typer.Exit(0 if is_whole else 1)
