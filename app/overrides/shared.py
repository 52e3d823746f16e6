"""Overrides in a Redis hash, for replicas on several machines."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from app.overrides.store import StoreError
from app.settings import SettingsError
from ffec import Mode

KEY = "ffec:overrides:v1"
_TIMEOUT_SECONDS = 1


class RedisStore:
    def __init__(self, url: str) -> None:
        try:
            self._redis = redis.Redis.from_url(
                url,
                decode_responses=True,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError:
            raise SettingsError("REDIS_URL: must be a redis://, rediss:// or unix:// URL") from None

    def load(self) -> dict[str, Mode]:
        with _translated():
            stored = cast(dict[str, str], self._redis.hgetall(KEY))
            return {name: Mode(mode) for name, mode in stored.items()}

    def save(self, name: str, mode: Mode | None) -> None:
        self.load()  # No worker would read a change to a damaged hash.
        with _translated():
            if mode:
                self._redis.hset(KEY, name, mode.value)
            else:
                self._redis.hdel(KEY, name)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise StoreError(f"Redis failed with {type(error).__name__}") from None
    except ValueError:
        raise StoreError(f"the Redis key {KEY} is damaged; mend or delete it") from None
