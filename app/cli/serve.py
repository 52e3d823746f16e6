"""The operator's commands: `ffec serve`, `ffec check` and `ffec key-digest`."""

import atexit
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .. import UserError
from .shared import AsJson, Config, reporting_errors

if TYPE_CHECKING:
    from ..settings.load import Settings
    from ..settings.source import Source


@reporting_errors()
def serve(
    host: Annotated[
        str | None, typer.Option(help="Address to listen on. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="Port to listen on. Default: 8787.")] = None,
    mode: Annotated[str | None, typer.Option(help="off, shadow (the default) or live.")] = None,
    config: Config = None,
    workers: Annotated[int | None, typer.Option(help="Worker processes. Default: 1.")] = None,
    tethered: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the proxy. SIGHUP reloads its TOML file.

    Example: ffec serve --mode live
    """
    from ..server import serving
    from ..settings.source import Source

    if tethered:
        _tether()
    source = Source(config, {"host": host, "port": port, "mode": mode, "workers": workers})
    settings = _checked(source)
    typer.echo(_banner(settings))
    serving.serve(settings, source.read_again)


def _checked(source: "Source") -> "Settings":
    from ..stores.ledger import open_ledger
    from ..stores.overrides import open_store

    settings = source.read()
    open_store(settings)  # These check their URLs, and connect to nothing.
    open_ledger(settings)
    return settings


def _tether() -> None:
    """For `ffec run`: stops the proxy when standard input closes, however the parent ends."""

    def stop_at_end_of_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    # A running service's overrides must not apply here. Pins and the ledger stay in the state
    # folder, so that a conversation can be resumed in a later run.
    os.environ["OPTIMIZER_ONLY_REPLICA"] = "true"
    overrides = os.environ["OPTIMIZER_OVERRIDES_DIR"] = tempfile.mkdtemp(prefix="ffec-run-")
    atexit.register(shutil.rmtree, overrides, ignore_errors=True)
    # uvicorn raises the signal again once it has stopped, which would skip `atexit`.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=stop_at_end_of_input, daemon=True).start()


def _banner(settings: "Settings") -> str:
    from ..settings.routes import Router
    from ..settings.source import own_host
    from ..stores import StoreError
    from ..stores.overrides import effective_mode, open_store

    host = own_host(settings)
    scheme = "https" if settings.tls_cert_file else "http"
    address = f"{scheme}://{f'[{host}]' if ':' in host else host}:{settings.port}"
    try:
        overrides = open_store(settings).load()
    except StoreError:
        overrides = {}  # Each worker logs the cause.
    lines = [f"ffec is starting on {address}"]
    for name, route in Router(settings).routes.items():
        upstreams = sorted(set(route.upstreams.values()))
        mode = effective_mode(route, overrides, settings.forced_off)
        lines.append(
            f"  {name}: {mode} mode, {route.policy.level} level, to {' or '.join(upstreams)}"
        )
    lines += [
        "Point your application at it:",
        f"  export OPENAI_BASE_URL={address}/v1",
        f"  export ANTHROPIC_BASE_URL={address}",
    ]
    return "\n".join(lines)


@reporting_errors()
def check(
    file: Annotated[
        Path | None,
        typer.Argument(help="Settings file. Default: the one that ffec serve would read."),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="Settings file, as for ffec serve.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the settings, and print the policy of each route. Nothing is started or sent.

    Example: ffec check config/ffec.toml
    """
    from ffec import Mode

    from ..models import load_scorer
    from ..report.text import one_line
    from ..server.service import policy_version
    from ..settings.routes import Router, shown_route
    from ..settings.source import Source

    if file and config:
        raise typer.BadParameter("name the file once, with or without --config")
    source = Source(file or config)
    settings = _checked(source)
    routes = Router(settings).routes.values()
    scorers = {name: load_scorer(name, settings) for name in {route.scorer for route in routes}}
    shown = {
        route.name: shown_route(route)
        | {
            "mode": Mode.OFF if settings.forced_off else route.policy.mode,
            "degraded": scorers[route.scorer] is None,
            "policy_version": policy_version(route, scorers[route.scorer]),
        }
        for route in routes
    }
    found = str(source.file) if source.file.exists() else None
    if as_json:
        typer.echo(json.dumps({"file": found, "routes": shown}, indent=2))
        return
    verdict = f"{found} is valid." if found else f"There is no {source.file}, so defaults apply."
    typer.echo(one_line(f"{verdict} With this shell's variables, the routes are:"))
    for name, route in shown.items():
        typer.echo("\n".join(map(one_line, _lines(name, route))))


def _lines(name: str, route: dict[str, object]) -> Iterator[str]:
    rest = dict(route)
    mode, level, version = (rest.pop(key) for key in ("mode", "level", "policy_version"))
    yield ""
    yield f"{name}: {mode} mode, {level} level, policy {version}"
    if rest.pop("degraded"):
        yield "  Its scorer is not installed, so old messages stay whole. See ffec model --help."
    upstreams = rest["upstreams"]
    if isinstance(upstreams, dict) and len(urls := set(upstreams.values())) == 1:
        rest["upstreams"] = urls.pop()
    width = max(map(len, rest))
    for key, value in rest.items():
        yield f"  {key:<{width}}  {_plain(value)}"


def _plain(value: object, nested: bool = False) -> str:
    if isinstance(value, dict):
        pairs = (f"{key} = {_plain(item, True)}" for key, item in value.items() if item is not None)
        text = ", ".join(pairs)
        return f"{{{text}}}" if nested else text or "none"
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    if value is None:
        return "none"
    return json.dumps(value) if isinstance(value, bool) else str(value)


@reporting_errors()
def key_digest() -> None:
    """Print the digest of an API key, for the teams or users table of the TOML file.

    It prompts for the key, or reads one key per line from a pipe.
    That keeps keys out of the shell's history.

    Example: printenv ANTHROPIC_API_KEY | ffec key-digest
    """
    from ..accounting import attribution

    typed = getpass("Key: ").encode() if sys.stdin.isatty() else sys.stdin.buffer.read()
    lines = typed.decode("utf-8-sig", errors="replace").splitlines()
    keys = [line.strip() for line in lines if line.strip()]
    if not keys or not all(key.isascii() and key.isprintable() and " " not in key for key in keys):
        raise UserError("give each key alone on its line, with no name or scheme.")
    for key in keys:
        typer.echo(attribution.key_digest(key.encode()))
