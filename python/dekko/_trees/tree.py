"""A table of entries, of which each branch holds a number or a list of numbers."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
MOST_THREADS = 8


class Column(NamedTuple):
    """Entry i has `values[offsets[i] : offsets[i + 1]]`, or without offsets `values[i]`."""

    values: NDArray[Any]
    offsets: Indices | None = None

    @property
    def entries(self) -> int:
        return len(self.values) if self.offsets is None else len(self.offsets) - 1

    def sliced(self, start: int, stop: int) -> Column:
        if self.offsets is None:
            return Column(self.values[start:stop])
        ends = self.offsets[start : stop + 1]
        return Column(self.values[ends[0] : ends[-1]], ends - ends[0])

    def entry_of(self, row: int) -> int:
        return row if self.offsets is None else int(self.offsets.searchsorted(row, "right")) - 1


NO_NUMBERS = Column(np.empty(0, object))


def offsets_of(counts: Any) -> Indices:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts, dtype=np.int64)])


def joined(parts: Sequence[Column]) -> Column:
    parts = [part for part in parts if part.entries] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    counts = [np.diff(part.offsets) for part in parts if part.offsets is not None]
    return Column(
        np.concatenate([part.values for part in parts]),
        offsets_of(np.concatenate(counts)) if counts else None,
    )


def as_vectors(values: NDArray[Any], counts: NDArray[Any], offsets: Indices) -> Column:
    """Of lists of lists, whose inner ones have `counts` values: three, or none for zeros."""
    if ((counts != 0) & (counts != 3)).any():
        return NO_NUMBERS
    vectors = np.zeros((len(counts), 3), values.dtype)
    vectors[counts == 3] = values.reshape(-1, 3)
    return Column(vectors, offsets)


class EntryError(ValueError):
    """A fault in one entry, counted from the first that was read."""

    def __init__(self, entry: int, cause: str) -> None:
        super().__init__(cause)
        self.entry = entry


def library(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ValueError(f"{name} is needed ({error}); pip install 'dekko[{extra}]'") from None


@contextlib.contextmanager
def refusing(place: str) -> Iterator[None]:
    """A damaged file makes the libraries raise errors of any kind, in many lines."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = next(
            (line for line in str(error).splitlines() if line.strip()), type(error).__name__
        )
        raise ValueError(f"{place}: cannot be read: {cause.strip()}") from None


@functools.cache
def threads() -> ThreadPoolExecutor:
    """The libraries let go of the GIL while they unpack."""
    return ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_THREADS))


os.register_at_fork(after_in_child=threads.cache_clear)


class Tree:
    """Reads each stored block once, as long as the reads of a branch follow one another."""

    def __init__(self, name: str, entries: int, branches: Iterable[str]) -> None:
        self.name = name
        self.entries = entries
        self.branches = list(branches)
        self.note = ""  # What dekko has recorded in a file of its own.
        self.vectors: set[str] = set()  # The branches that must hold lists of three for each row.
        self._ahead: dict[str, tuple[int, Column]] = {}

    def _fetch(self, branch: str, start: int, stop: int) -> Column:
        """Entries from `start` on, at best to the end of the block in which `stop` lies."""
        raise NotImplementedError

    def _blocks(self, branch: str) -> tuple[Any, Any]:
        return [self.entries], [len(self._fetch(branch, 0, self.entries).values)]

    def blocks(self, branch: str) -> tuple[Indices, Indices]:
        """The entries at which the branch's blocks end, and about how many values each has."""
        with refusing(f"{self.name}: {branch}"):
            ends, values = self._blocks(branch)
        return np.array(ends, np.int64), np.array(values, np.int64)

    def is_list(self, branch: str) -> bool:
        return self._checked(branch, 0, 0).offsets is not None

    def unit(self, branch: str) -> str:
        return ""

    def read(self, branches: Iterable[str], start: int, stop: int) -> dict[str, Column]:
        names = list(dict.fromkeys(branches))
        found = threads().map(lambda branch: self._read(branch, start, stop), names)
        return dict(zip(names, found, strict=True))

    def _read(self, branch: str, start: int, stop: int) -> Column:
        first, ahead = self._ahead.pop(branch, (-1, None))
        parts = [ahead] if ahead is not None and first == start else []
        end = start + sum(part.entries for part in parts)
        while end < stop or not parts:
            parts.append(self._checked(branch, end, stop))
            if end < stop and not parts[-1].entries:
                raise ValueError(
                    f"{self.name}: {branch}: ends after {end} of {self.entries} entries"
                )
            end += parts[-1].entries
        last = parts.pop()
        wanted = last.entries - (end - stop)
        if end > stop:
            self._ahead[branch] = stop, last.sliced(wanted, last.entries)
        return joined([*parts, last.sliced(0, wanted)])

    def _checked(self, branch: str, start: int, stop: int) -> Column:
        place = f"{self.name}: {branch}"
        with refusing(f"{place}, entries {start} to {stop - 1}" if stop > start else place):
            try:
                column = self._fetch(branch, start, stop)
            except EntryError as error:
                fault = f"{place}, entry {start + error.entry}: {error}"
            else:
                is_vector = branch in self.vectors
                if column.values.dtype.kind in "biuf" and column.values.ndim == 1 + is_vector:
                    return column
                kind = "lists of three numbers" if is_vector else "a number, or a list of numbers,"
                fault = f"{place}: must hold {kind} for each entry"
        raise ValueError(fault)
