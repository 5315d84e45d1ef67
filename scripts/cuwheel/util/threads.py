"""Waiting for several things at once."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from cuwheel.errors import CuwheelError

T = TypeVar("T")
R = TypeVar("R")
CORES = min(os.cpu_count() or 1, 4)  # for inflating; each thread may hold a big binary's tables
# Windows does not interrupt a wait for Ctrl-C, so there a long wait is made of short ones.
SLICE = 0.1 if sys.platform == "win32" else None
_interrupted = threading.Event()
_endings: set[Callable[[], None]] = set()


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], threads: int = 8, stop: threading.Event | None = None
) -> list[R]:
    """`stop` is set at the first failure or on Ctrl-C, for long work that can end early."""
    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(work, item) for item in items]
        pending = set(futures)
        while pending:
            done, pending = wait(pending, SLICE, FIRST_EXCEPTION)
            if failed := next((future for future in futures if future in done and future.exception()), None):
                if stop:
                    failed.result()
                break
        return [future.result() for future in futures]
    except KeyboardInterrupt:
        _interrupted.set()
        for end in list(_endings):
            end()
        raise
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)
        if threading.current_thread() is threading.main_thread():
            _interrupted.clear()


def end_if_interrupted() -> None:
    """Ctrl-C reaches only the main thread, which then waits for the others. Long work calls this to end early."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


@contextlib.contextmanager
def on_interrupt(end: Callable[[], None]) -> Iterator[None]:
    """The same for a wait that only `end` can cut short."""
    _endings.add(end)
    try:
        end_if_interrupted()
        yield
    finally:
        _endings.discard(end)


def ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made by another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, items, None)
            yield item


class Once(Generic[T]):
    """Results by key. Each is worked out once, however many threads ask, and so is a failure."""

    def __init__(self) -> None:
        self._results: dict[str, T] = {}
        self._failures: dict[str, CuwheelError] = {}
        self._locks: dict[str, threading.Lock] = {}

    def get(self, key: str, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._failures:
                raise self._failures[key]
            if key not in self._results:
                try:
                    self._results[key] = make()
                except CuwheelError as error:
                    self._failures[key] = error
                    raise
            return self._results[key]

    def known(self, key: str) -> T | None:
        return self._results.get(key)
