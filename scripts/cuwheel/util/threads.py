"""Run work on several threads, so that Ctrl-C and the first failure still end it promptly."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from cuwheel.errors import CuwheelError

T = TypeVar("T")
R = TypeVar("R")
# How many threads decompress at once. Each may hold a big binary's tables.
WORKER_THREAD_COUNT = min(os.cpu_count() or 1, 4)
# A wait for a thread can miss Ctrl-C: always on Windows, and on Linux when another thread receives the signal.
# So a long wait is made of short ones.
WAIT_SLICE_SECONDS = 0.1
# Ctrl-C reaches only the main thread. These two pass it on to the others.
_interrupted = threading.Event()
_interrupt_callbacks: set[Callable[[], None]] = set()


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], threads: int = 8, stop: threading.Event | None = None
) -> list[R]:
    """Return the result of `work` for each item, in order, or raise the failure of the first item that has one.

    For long work that can end early, give `stop`. It is set at once on any failure and on Ctrl-C, and in any case
    before this returns.
    """
    with _thread_pool(threads, stop) as pool:
        futures = [pool.submit(work, item) for item in items]
        failed = _wait_for_all_or_a_failure(futures)
        if failed and stop:
            failed.result()  # raise now, since the items before it will end only once `stop` is set
        return [future.result() for future in futures]


def run_both(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """Call `first` on this thread and `second` on another, and return their results."""
    with _thread_pool(1) as pool:
        second_future = pool.submit(second)
        first_result = first()
        _wait_for_all_or_a_failure([second_future])
        return first_result, second_future.result()


@contextlib.contextmanager
def _thread_pool(threads: int, stop: threading.Event | None = None) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool to whose threads Ctrl-C is passed on. Afterwards set `stop`, and wait for the work under way."""
    pool = ThreadPoolExecutor(threads)
    is_main_thread = threading.current_thread() is threading.main_thread()
    try:
        yield pool
    except KeyboardInterrupt:
        if is_main_thread:
            interrupt_other_threads()
        raise
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)
        if is_main_thread:
            _interrupted.clear()


def _wait_for_all_or_a_failure(futures: list[Future[R]]) -> Future[R] | None:
    """Return the future that failed, or None once all have succeeded."""
    pending = set(futures)
    while pending:
        done, pending = wait(pending, WAIT_SLICE_SECONDS, FIRST_EXCEPTION)
        for future in futures:
            if future in done and future.exception():
                return future
    return None


def interrupt_other_threads() -> None:
    """Pass Ctrl-C on from the main thread."""
    _interrupted.set()
    for callback in list(_interrupt_callbacks):
        callback()


def raise_if_interrupted() -> None:
    """Raise KeyboardInterrupt if the user has pressed Ctrl-C. Long work on a thread calls this now and then."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


@contextlib.contextmanager
def on_interrupt(callback: Callable[[], None]) -> Iterator[None]:
    """Have `callback` called on Ctrl-C, for a thread that is in a wait which only the callback can cut short."""
    _interrupt_callbacks.add(callback)
    try:
        raise_if_interrupted()
        yield
    finally:
        _interrupt_callbacks.discard(callback)


def prefetch_in_thread(items: Iterator[T]) -> Iterator[T]:
    """Yield the same items, each fetched in advance by another thread. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        next_item = pool.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = pool.submit(next, items, None)
            yield item


class OncePerKey(Generic[T]):
    """A memo of results by key. Each is worked out once however many threads ask. A `CuwheelError` is kept too."""

    def __init__(self) -> None:
        self._results: dict[str, T] = {}
        self._failures: dict[str, CuwheelError] = {}
        self._locks: dict[str, threading.Lock] = {}

    def get(self, key: str, make: Callable[[], T]) -> T:
        """Return the result for a key, calling `make` if there is none yet."""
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

    def peek(self, key: str) -> T | None:
        """Return the result for a key if it has been worked out, without waiting."""
        return self._results.get(key)
