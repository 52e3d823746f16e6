"""Settings, each from the first that has it: a flag, the environment, the TOML file."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import pydantic_settings
from pydantic import AfterValidator, Field, PrivateAttr, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from ffec import Mode

from .. import UserError
from ..log import warn
from . import tables
from .providers import DEFAULT_UPSTREAMS, PROVIDERS
from .tables import BaseUrl, KeyOwners, PolicyTable, RouteTable

DEFAULT_FILE = Path("config/ffec.toml")
PREFIX = "OPTIMIZER_"
UNSET = "(unset)"
"""A variable with this value cancels the file's setting. An empty variable does not."""
_LIKE_OUR_PREFIX = re.compile(r"OPTIMI[SZ]E?R?_*|FFEC_")
_NEARLY_THE_SAME = 0.85
_NOT_MISSPELT = {f"{PREFIX}RULES", "FFEC_PORT"}
"""The first has its own warning. Compose reads the second, and Kubernetes sets it."""


def _tidied(token: SecretStr | None) -> SecretStr | None:
    """A secret from a file ends in a newline, which no header can carry."""
    value = token.get_secret_value().strip() if token else ""
    return SecretStr(value) if value else None


UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Positive = Annotated[int, Field(gt=0)]
RouteName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


class SettingsError(UserError):
    """Its message names the key or variable, and never holds a value that may be a secret."""


class Settings(PolicyTable):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8787
    workers: Positive = 1
    routes: dict[RouteName, RouteTable] = Field(default_factory=dict)
    state_dir: UserPath = Field(Path("~/.local/state/ffec"), validate_default=True)
    overrides_dir: UserPath | None = None
    client_token: Annotated[SecretStr | None, AfterValidator(_tidied)] = None
    tls_cert_file: UserPath | None = None
    tls_key_file: UserPath | None = None

    max_body_mb: Positive = 64
    max_inflight_mb: Positive = 512
    max_open_requests: Positive = 4_096
    upload_timeout_seconds: Annotated[float, Field(gt=0)] = 60
    threads: Positive = 4
    queue: Positive = 1_024
    memo_mb: Positive = 32
    conversations_mb: Positive = 192
    pins: bool = True
    only_replica: bool = False
    pin_days: Positive = 30
    max_pins: Positive = 500_000
    teams: KeyOwners = Field(default_factory=dict)
    users: KeyOwners = Field(default_factory=dict)
    max_teams: Annotated[int, Field(ge=0)] = 100
    ledger: bool = True
    ledger_days: Positive = 90
    ledger_mb: Positive = 1_024
    connect_timeout_seconds: Annotated[float, Field(gt=0)] = 10
    read_timeout_seconds: Annotated[float, Field(gt=0)] = 900
    shutdown_grace_seconds: Positive = 120
    replay: bool = False

    # An alias keeps the prefix off a variable's name.
    openai_upstream_url: BaseUrl | None = Field(None, alias="openai_upstream_url")
    anthropic_upstream_url: BaseUrl | None = Field(None, alias="anthropic_upstream_url")
    gemini_upstream_url: BaseUrl | None = Field(None, alias="gemini_upstream_url")
    vertex_upstream_url: BaseUrl | None = Field(None, alias="vertex_upstream_url")
    bedrock_upstream_url: BaseUrl | None = Field(None, alias="bedrock_upstream_url")
    mantle_upstream_url: BaseUrl | None = Field(None, alias="mantle_upstream_url")
    foundry_upstream_url: BaseUrl | None = Field(None, alias="foundry_upstream_url")
    azure_upstream_url: BaseUrl | None = Field(None, alias="azure_upstream_url")
    admin_token: SecretStr | None = Field(None, alias="admin_token")
    redis_url: SecretStr | None = Field(None, alias="redis_url")
    ledger_url: Annotated[SecretStr | None, AfterValidator(_tidied)] = Field(
        None, alias="ledger_url"
    )
    model_url: str | None = Field(None, alias="model_url")
    model_sha256: str | None = Field(None, alias="model_sha256")
    model_cache_dir: UserPath = Field(
        Path("~/.cache/ffec/models"), alias="model_cache_dir", validate_default=True
    )

    _forced_off: bool = PrivateAttr(False)

    @property
    def forced_off(self) -> bool:
        """`off` came from a flag or the environment, so it wins over every route and override."""
        return self._forced_off

    def upstream(self, provider: str) -> str:
        """Empty for a cloud that has none."""
        named: str | None = getattr(self, f"{provider}_upstream_url")
        table, default = self.routes.get(provider, RouteTable()), DEFAULT_UPSTREAMS.get(provider)
        # A table such as [routes.gemini] that goes by `models` may lead anywhere, unless it says.
        is_providers_own = default or not table.models or table.provider == provider
        return named or (table.upstream if is_providers_own else None) or default or ""

    def upstreams(self) -> dict[str, str]:
        """By provider, for those that have one."""
        return {name: url for name in PROVIDERS if (url := self.upstream(name))}


class _Environment(pydantic_settings.BaseSettings, Settings):
    model_config = pydantic_settings.SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, env_parse_none_str=UNSET
    )


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag of None was not given."""
    named = config or os.environ.get(f"{PREFIX}CONFIG")
    path = Path(named or DEFAULT_FILE)
    file = _read(path) if named or path.exists() else {}
    try:
        environment = pydantic_settings.EnvSettingsSource(_Environment)()
    except pydantic_settings.SettingsError as error:
        raise SettingsError(f"{PREFIX}*: {error}; a list or table must be JSON") from None
    flags = {name: value for name, value in flags.items() if value is not None}

    def origin(location: tuple[int | str, ...]) -> str:
        key = str(location[0])
        if key in flags:
            return f"--{key.replace('_', '-')}"
        if key in environment:
            return _variable(key)
        return f"{path}: {'.'.join(map(str, location))}"

    given = _merged(file, environment) | flags
    _drop_rules(given)
    _warn_of_misspelt_variables()
    try:
        settings = Settings.model_validate(given)
    except ValidationError as error:
        problems = (f"{origin(problem['loc'])}: {_explain(problem)}" for problem in error.errors())
        raise SettingsError("\n".join(problems)) from None
    settings._forced_off = settings.mode is Mode.OFF and "mode" in environment | flags
    return settings


def _variable(key: str) -> str:
    return key.upper() if Settings.model_fields[key].alias else PREFIX + key.upper()


def _warn_of_misspelt_variables() -> None:
    """A warning and no error, since another program may own a variable that looks like ours."""
    known = {_variable(key): key.upper() for key in Settings.model_fields}
    known[f"{PREFIX}CONFIG"] = "CONFIG"
    given = {name.upper() for name, value in os.environ.items() if value}
    for name in sorted(given - known.keys() - _NOT_MISSPELT):
        if prefix := _LIKE_OUR_PREFIX.match(name):
            # Every name shares the prefix, so it would make them all look alike.
            by_key = {key: variable for variable, key in known.items()}
            cutoff = 0.6 if name.startswith(PREFIX) else _NEARLY_THE_SAME
            key = name[prefix.end() :].partition("__")[0]
            nearest = [by_key[each] for each in get_close_matches(key, by_key, 1, cutoff)]
        else:
            nearest = get_close_matches(name, known.keys() - given, 1, _NEARLY_THE_SAME)
        if name.startswith(PREFIX) or (nearest and nearest[0] not in given):
            hint = f"; did you mean {nearest[0]}?" if nearest else "."
            warn("setting_ignored", f"{ascii(name)[1:-1]} is not a setting, and is ignored{hint}")


def _drop_rules(given: dict[str, Any]) -> None:
    """Files that users wrote for release 0.2 may choose a rulebook, and must still load."""
    routes = given.get("routes")
    places = [given, *(routes.values() if isinstance(routes, dict) else ())]
    found = [place.pop("rules") for place in places if isinstance(place, dict) and "rules" in place]
    if found or os.environ.get(f"{PREFIX}RULES"):
        warn("setting_ignored", f"`rules` ({PREFIX}RULES) no longer exists. Remove it.")


def _merged(lower: Any, higher: Any) -> Any:
    if not (isinstance(lower, dict) and isinstance(higher, dict)):
        return higher
    return lower | {key: _merged(lower.get(key), value) for key, value in higher.items()}


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: the file is not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None


def _explain(problem: ErrorDetails) -> str:
    if problem["type"] != "extra_forbidden":
        return problem["msg"].removeprefix("Value error, ")
    known_tables: list[type[tables.Table]] = [Settings, RouteTable, *tables.Table.__subclasses__()]
    key = str(problem["loc"][-1])
    known = {name for table in known_tables for name in table.model_fields}
    if key in known:
        return "this key does not belong in this table"
    close = get_close_matches(key, known, 1)
    return f"unknown key; did you mean {close[0]}?" if close else "unknown key"
