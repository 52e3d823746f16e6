"""`ffec report`."""

import json
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from .shared import reporting_errors, say, writable

DEFAULT_PAGE = "ffec-report.html"
DIMENSIONS = (
    "day",
    "week",
    "month",
    "model",
    "team",
    "user",
    "route",
    "client",
    "project",
    "conversation",
)


class PageIsOptional(TyperCommand):
    """Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [
            f"--html={DEFAULT_PAGE}" if word == "--html" and not _names_a_page(following) else word
            for word, following in zip(args, [*args[1:], "-"], strict=False)
        ]
        return super().parse_args(ctx, words)


def _names_a_page(word: str) -> bool:
    """In `--html session.jsonl`, the file is one to read, and must not be overwritten."""
    path = Path(word)
    if word.startswith("-") or path.is_dir():
        return False
    return not path.is_file() or not _holds_data(path)


def _holds_data(path: Path) -> bool:
    return path.suffix.lower() not in (".html", ".htm") and path.stat().st_size > 0


@reporting_errors()
def report(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            exists=True,
            show_default=False,
            help="Ledgers, or transcripts of Claude Code, Codex, opencode or Gemini CLI, as files "
            "or folders. Default: the proxy's ledger, or else those agents' own folders.",
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="An age (12h, 7d, 4w) or a date (2026-12-01)."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="An age, or the last day to include.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES",
            help=f"Split by {', '.join(DIMENSIONS)}; or by several, as in team,month.",
        ),
    ] = None,
    team: Annotated[str | None, typer.Option(metavar="NAME", help="Only this team.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only this user.")] = None,
    conversation: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="One conversation, turn by turn: the client's session id, or the start of an id "
            "that the report shows.",
        ),
    ] = None,
    transcripts: Annotated[
        bool, typer.Option("--transcripts", help="Read the agents' transcripts, not the ledger.")
    ] = False,
    html: Annotated[
        Path | None,
        typer.Option(
            metavar="[FILE]",
            dir_okay=False,
            callback=writable,
            help=f"Also write an HTML page. Default name: {DEFAULT_PAGE}.",
        ),
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print the --by groups as CSV.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
    config: Annotated[
        Path | None, typer.Option(help="A TOML settings file, for its prices and state folder.")
    ] = None,
) -> None:
    """Show what your LLM calls cost, why, and how to pay less.

    Example: ffec report --since 7d --html
    """
    if csv and as_json:
        raise typer.BadParameter("choose one of --csv and --json")
    if html and html.is_file() and _holds_data(html):
        raise typer.BadParameter("it would overwrite a file that is no page", param_hint="--html")

    split = tuple(
        dict.fromkeys(name.strip().lower() for name in ",".join(by or ["day"]).split(","))
    )
    if not set(split) <= set(DIMENSIONS):
        raise typer.BadParameter(f"choose among {', '.join(DIMENSIONS)}", param_hint="--by")

    from ..report import exports, page, terminal, wording
    from ..report.analysis import Analysis
    from ..report.selection import Selection, gather
    from ..report.text import screen
    from ..report.traffic import Period
    from ..settings.load import load_settings

    period = Period(_time(since, "--since", "-inf"), _time(until, "--until", "inf"))
    if period.start >= period.end:
        raise typer.BadParameter("it is not before --until", param_hint="--since")
    settings, selection = load_settings(config), Selection(period, team, user, conversation)
    traffic = gather(paths or [], settings, selection, os.environ, transcripts)
    analysis = Analysis(traffic, split)
    turns = bool(conversation and analysis.conversations)

    console = screen()
    if as_json:
        typer.echo(json.dumps(exports.as_json(analysis, turns), indent=2))
    elif csv:
        sys.stdout.write(exports.as_csv(analysis))
    elif analysis.total.requests:
        terminal.print_report(console, analysis, only_by=bool(by), turns=turns)
    say(*wording.skipped_lines(traffic.skipped))
    if not analysis.total.requests:
        which = " of that period" if since or until else ""
        say(f"there is no billed request{which} in {traffic.origin}.")
    if traffic.from_ledger and not paths and not (as_json or csv):
        say("--transcripts reports on the agent clients' own records instead.")
    if html:
        try:
            page.write_report(html, analysis)
        except OSError as error:
            say(f"cannot write {html}: {error.strerror}")
            raise typer.Exit(1) from None
        say(f"wrote {html}")
    if traffic.skipped and not analysis.total.requests and not (since or until):
        raise typer.Exit(1)


def _time(text: str | None, flag: str, default: str) -> float:
    from ..report.selection import parse_time

    try:
        return (
            float(default) if text is None else parse_time(text, datetime.now(), flag == "--until")
        )
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None
