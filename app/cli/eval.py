"""The commands that try the proxy without running one: `ffec eval`, `explain` and `demo`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from .. import UserError
from .shared import AsJson, Config, reporting_errors, writable

_ONLINE = "With --base-url"
_DIALECTS = {"openai": "chat", "anthropic": "messages"}


@reporting_errors()
def evaluate(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            exists=True,
            help="JSON or JSON Lines, or a folder of them: conversations, request bodies, or "
            "transcripts of Claude Code, Codex, opencode or Gemini CLI.",
        ),
    ],
    model: Annotated[
        str | None, typer.Option(help="The model. Default: the one that each record names.")
    ] = None,
    offline: Annotated[
        bool,
        typer.Option("--offline", help="Replay against a simulated cache. This is the default."),
    ] = False,
    base_url: Annotated[
        str | None, typer.Option(help="Compare a real model's answers at this endpoint instead.")
    ] = None,
    api: Annotated[
        Literal["chat", "messages", "responses", "openai", "anthropic"] | None,
        typer.Option(
            metavar="API",
            help="chat (or openai), messages (or anthropic) or responses. Default: detected.",
        ),
    ] = None,
    level: Annotated[
        Literal["classic", "lossless", "standard", "max"] | None,
        typer.Option(
            metavar="NAME",
            help="The level whose edits --html shows and --base-url tests: classic, lossless, "
            "standard or max. Default: the configured level.",
        ),
    ] = None,
    client_cache: Annotated[
        Literal["auto", "agent", "none"],
        typer.Option(
            help="Assume that a Claude client sets cache breakpoints as agents do, or sets none. "
            "auto keeps a recorded request's breakpoints, and otherwise means agent."
        ),
    ] = "auto",
    pause: Annotated[
        float | None,
        typer.Option(min=0, help="Seconds between turns. Default: as recorded, or else 0."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help="The most conversations. Default: all, or 20 with --base-url."),
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(dir_okay=False, callback=writable, help="Also write a page with charts."),
    ] = None,
    show_text: Annotated[
        bool, typer.Option("--show-text", help="Put each edit's text on the page.")
    ] = False,
    as_json: AsJson = False,
    config: Config = None,
    stream: Annotated[
        bool, typer.Option("--stream", help="Request streamed replies.", rich_help_panel=_ONLINE)
    ] = False,
    show_responses: Annotated[
        bool, typer.Option("--show-responses", help="Print the answers.", rich_help_panel=_ONLINE)
    ] = False,
    judge_model: Annotated[
        str | None,
        typer.Option(
            help="A model at --base-url that scores the answers from 1 to 5.",
            rich_help_panel=_ONLINE,
        ),
    ] = None,
    max_tokens: Annotated[
        int, typer.Option(min=1, help="The most tokens in an answer.", rich_help_panel=_ONLINE)
    ] = 512,
    key_env: Annotated[
        str | None,
        typer.Option(
            help="The variable that holds the API key. Default: OPENAI_API_KEY, ANTHROPIC_API_KEY "
            "or OPENROUTER_API_KEY, to match the endpoint.",
            rich_help_panel=_ONLINE,
        ),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do not ask before spending.", rich_help_panel=_ONLINE)
    ] = False,
) -> None:
    """Measure what the proxy would save on your own conversations.

    Example: ffec eval chats.jsonl --offline --model claude-sonnet-4-5 --html report.html
    """
    if base_url is None and (stream or show_responses or judge_model or key_env):
        flags = "--stream, --show-responses, --judge-model and --key-env"
        raise typer.BadParameter(f"{flags} need --base-url")
    if show_text and not html:
        raise typer.BadParameter("--show-text needs --html")
    if base_url is not None and offline:
        raise typer.BadParameter("choose one of --offline and --base-url")
    if html and html.exists() and any(map(html.samefile, paths)):
        raise typer.BadParameter("it would overwrite the input", param_hint="--html")

    from ffec import Api, Level

    from ..eval.cases import Caching, Setup
    from ..eval.job import Job, Options
    from ..recordings.inputs import list_files
    from ..settings.load import load_settings

    settings = load_settings(config)
    dialect = Api(_DIALECTS.get(api, api)) if api else None
    chosen = Level(level) if level else None
    setup = Setup(settings, model, dialect, Caching(client_cache), chosen, base_url is not None)
    options = Options(
        max_tokens=max_tokens,
        stream=stream,
        judge_model=judge_model,
        base_url=None if base_url is None else _checked(base_url),
        key_variable=key_env,
        confirmed=yes,
        show_responses=show_responses,
        show_text=show_text,
        limit=limit,
        pause=pause,
        html=html,
        json=as_json,
    )
    raise typer.Exit(Job(setup, options).run(list_files(paths)))


def _checked(url: str) -> str:
    from ..settings.tables import base_url

    try:
        return base_url(url)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--base-url") from None


@reporting_errors()
def explain(
    file: Annotated[
        typer.FileBinaryRead | None,
        typer.Argument(help="A JSON file with one request body. Default, or -: standard input."),
    ] = None,
    api: Annotated[
        Literal["chat", "messages", "responses", "gemini", "converse"] | None,
        typer.Option(help="The request's API. Default: detected."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The model. Default: the one that the request names.")
    ] = None,
    level: Annotated[
        str | None, typer.Option(help="classic, lossless, standard (the default) or max.")
    ] = None,
    route: Annotated[
        str | None, typer.Option(help="Use this route's settings. Default: the model's route.")
    ] = None,
    config: Config = None,
    full: Annotated[bool, typer.Option("--full", help="Show every line of every diff.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with whole diffs.")] = False,
) -> None:
    """Show what the proxy would do to one request, and why. Nothing is sent.

    Example: ffec explain request.json --level max
    """
    from ffec import Api

    from ..explain import terminal
    from ..explain.findings import explain_request, read_request
    from ..report.text import screen
    from ..settings.load import load_settings

    source = file or typer.get_binary_stream("stdin")
    if file is None and source.isatty():
        raise UserError("name a file that holds a request body, or pipe one in")
    settings = load_settings(config, level=level)
    name = str(getattr(source, "name", "<stdin>"))
    request = read_request(source, name, Api(api) if api else None, model)
    explanation = explain_request(request, settings, route, settings.level if level else None)
    if as_json:
        typer.echo(json.dumps(asdict(explanation), indent=2))
        return
    console = screen()
    for text in terminal.lines(explanation, full):
        console.print(text, soft_wrap=True)


def demo(
    as_json: AsJson = False,
    save: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Also write the samples to a new file, for ffec eval."),
    ] = None,
) -> None:
    """Play made-up conversations through the proxy, with no key and no network.

    Example: ffec demo
    """
    from ..eval.demo import run_demo, samples

    if save:
        try:
            samples.save(save)
        except OSError as error:
            raise typer.BadParameter(f"{save}: {error.strerror}", param_hint="--save") from None
    run_demo(as_json)
