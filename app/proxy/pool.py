"""The threads that optimise, so that the event loop never does. Their queue is bounded."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

LARGE_BYTES = 4 << 20
"""Bodies this large take turns on one thread. Threads share the interpreter, so side by side they
would finish no sooner, hold more memory and keep every small request waiting."""


class Overloaded(Exception):
    pass


class Pool:
    def __init__(self, name: str, threads: int, most_jobs: int, most_bytes: int) -> None:
        self._threads = ThreadPoolExecutor(threads, f"ffec-{name}")
        self._large = ThreadPoolExecutor(1, f"ffec-{name}-large") if threads > 1 else self._threads
        self._most_jobs, self._most_bytes = most_jobs, most_bytes
        self._jobs = self._bytes = 0
        self._lock = threading.Lock()

    def submit(self, size: int, work: Callable[[], T]) -> asyncio.Future[T]:
        """Cancelling the future drops a job that has not started. Large jobs fill at most half."""
        large = size >= LARGE_BYTES
        most_bytes = self._most_bytes // 2 if large else self._most_bytes
        with self._lock:
            if self._jobs >= self._most_jobs or (self._jobs and self._bytes + size > most_bytes):
                raise Overloaded
            self._jobs += 1
            self._bytes += size
        future = (self._large if large else self._threads).submit(work)
        future.add_done_callback(lambda _: self._release(size))
        return asyncio.wrap_future(future)

    def close(self) -> None:
        for threads in self._threads, self._large:
            threads.shutdown(wait=False, cancel_futures=True)

    def _release(self, size: int) -> None:
        with self._lock:
            self._jobs -= 1
            self._bytes -= size
