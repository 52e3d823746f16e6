"""The log: one JSON object a line. Callers pass counts and our own names, never request text."""

import json
import logging
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

_LOGGER = logging.getLogger("ffec")


def log(event: str, fields: Mapping[str, object], warning: bool = False) -> None:
    _LOGGER.log(logging.WARNING if warning else logging.INFO, event, extra={"fields": fields})


def describe(error: BaseException) -> str:
    """Its type and place. Its message may quote a prompt."""
    frames = traceback.extract_tb(error.__traceback__, limit=-1)
    places = (f" at {Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return type(error).__name__ + "".join(places)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "severity": record.levelname.lower(),
            "event": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["error"] = describe(record.exc_info[1])
        return json.dumps(line)


CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "app.log.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"ffec": {"level": "INFO"}},
}
