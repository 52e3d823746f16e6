"""`ffec model`: the only commands that download anything. Imports wait, to keep `--help` quick."""

from pathlib import Path
from typing import Annotated

import typer

from .. import UserError
from .shared import Config, reporting_errors

SOURCE = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"

model = typer.Typer(
    help="Install the files of the llmlingua2 scorer. The default scorer needs none.",
    epilog="Example: ffec model export && OPTIMIZER_SCORER=llmlingua2 ffec serve",
    no_args_is_help=True,
)

CacheDir = Annotated[
    Path | None, typer.Option(help="Where models are installed. Default: MODEL_CACHE_DIR.")
]


@model.command(epilog="Example: ffec model export --cache-dir ./models")
@reporting_errors(status=1)
def export(
    source: Annotated[str, typer.Option(help="A Hugging Face model name, or a folder.")] = SOURCE,
    cache_dir: CacheDir = None,
    config: Config = None,
) -> None:
    """Convert Microsoft's LLMLingua-2 to int8 ONNX, install it and print its digest."""
    from ..models.installer import export_model
    from ..settings.load import load_settings

    settings = load_settings(config, model_cache_dir=cache_dir)
    _announce(export_model(source, settings.model_cache_dir))


@model.command(
    epilog="Example: ffec model fetch --url https://files.example.com/llmlingua2 --sha256 DIGEST"
)
@reporting_errors(status=1)
def fetch(
    url: Annotated[
        str | None,
        typer.Option(help="The URL that holds model.onnx and tokenizer.json. Default: MODEL_URL."),
    ] = None,
    sha256: Annotated[
        str | None, typer.Option(help="The digest of model.onnx. Default: MODEL_SHA256.")
    ] = None,
    cache_dir: CacheDir = None,
    config: Config = None,
) -> None:
    """Download an exported model, check its digest and install it."""
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    from ..models.installer import fetch_model
    from ..settings.load import load_settings

    settings = load_settings(config, model_url=url, model_sha256=sha256, model_cache_dir=cache_dir)
    if not settings.model_url or not settings.model_sha256:
        raise UserError(
            "Set MODEL_URL and MODEL_SHA256 (or --url and --sha256) to a copy that you host, "
            "or make one with `ffec model export`."
        )
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        folder = fetch_model(
            settings.model_url, settings.model_sha256, settings.model_cache_dir, progress
        )
    _announce(folder)


def _announce(folder: Path) -> None:
    """Standard output gets only the setting, so that it can be appended to an environment file."""
    typer.echo(f"Installed in {folder}", err=True)
    typer.echo(f"MODEL_SHA256={folder.name}")
