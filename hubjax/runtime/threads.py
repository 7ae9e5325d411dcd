"""Work in threads whose results are wanted in order."""

import collections
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent import futures
from typing import TypeVar

S = TypeVar("S", bound=Sized)
T = TypeVar("T")
R = TypeVar("R")


def chunks(items: S, size: int) -> Iterator[S]:
    """Cuts a sequence into consecutive pieces of at most `size`."""
    return (items[start : start + size] for start in range(0, len(items), size))  # type: ignore[index]


def in_order(submitted: Iterator[futures.Future[R]], ahead: int) -> Generator[R, None, None]:
    """Yields the futures' results in order, with only `ahead` of them submitted at a time."""
    pending = collections.deque(itertools.islice(submitted, ahead))

    def results() -> Generator[R, None, None]:
        while pending:
            yield pending.popleft().result()
            pending.extend(itertools.islice(submitted, 1))

    return results()


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int
) -> Generator[R, None, None]:
    """Maps in threads, in order and a few items ahead."""
    pool = futures.ThreadPoolExecutor(threads)
    try:
        yield from in_order((pool.submit(function, item) for item in items), 2 * threads)
    finally:
        pool.shutdown(cancel_futures=True)
