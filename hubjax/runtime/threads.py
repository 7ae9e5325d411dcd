"""Work in threads whose results are wanted in order."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent import futures
from typing import TypeVar

S = TypeVar("S", bound=Sized)
T = TypeVar("T")
R = TypeVar("R")


def chunks(items: S, size: int) -> Iterator[S]:
    """Cuts a sequence into consecutive pieces of at most `size`."""
    return (items[start : start + size] for start in range(0, len(items), size))  # type: ignore[index]


def map_ahead(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Maps in threads, in order. Only a few results wait at any time, so memory stays flat."""
    pool = futures.ThreadPoolExecutor(threads)
    submitted = (pool.submit(function, item) for item in items)
    try:
        pending = collections.deque(itertools.islice(submitted, 2 * threads))
        while pending:
            yield pending.popleft().result()
            pending.extend(itertools.islice(submitted, 1))
    finally:
        pool.shutdown(cancel_futures=True)
