"""Tables of arrays, and the mappings that hold them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

File = str | PathLike[str]


class Table(dict[str, Any]):
    """Columns of equal length, by name: `pandas.DataFrame(table)` takes it as it is.

    Event e has rows `offsets[e]` up to `offsets[e + 1]`. Where rows do not go by event, `offsets`
    is None. `table.copy()`, `Table(table)` and `table | columns` keep the offsets.
    """

    def __init__(self, columns: Mapping[str, Any]) -> None:
        super().__init__(columns)
        self.offsets: Any = self.pop(
            "offsets", columns.offsets if isinstance(columns, Table) else None
        )

    def copy(self) -> Table:
        return Table(self)

    def __or__(self, other: Mapping[str, Any]) -> Table:  # type: ignore[override]
        table = Table({**self, **other})
        if table.offsets is None:
            table.offsets = other.offsets if isinstance(other, Table) else None
        if table.offsets is None:
            table.offsets = self.offsets
        return table

    def __ror__(self, other: Mapping[str, Any]) -> Table:  # type: ignore[override]
        return Table(other) | self

    def event(self, index: int) -> Table:
        """The rows of one event, without a copy."""
        events = range(self._events())
        if not -len(events) <= index < len(events):
            raise IndexError(f"there is no event {index} among {len(events)}")
        index = events[index]
        if self.offsets is None:
            return Table({name: column[index : index + 1] for name, column in self.items()})
        ends = self.offsets[index : index + 2]
        if isinstance(ends, list | tuple):
            ends = np.array(ends)
        rows = slice(int(ends[0]), int(ends[1]))
        return Table(
            {name: column[rows] for name, column in self.items()} | {"offsets": ends - ends[0]}
        )

    def event_of_rows(self) -> NDArray[np.int64]:
        """For each row, the index of its event."""
        events = np.arange(self._events(), dtype=np.int64)
        return events if self.offsets is None else np.repeat(events, np.diff(self.offsets.tolist()))

    def _events(self) -> int:
        if self.offsets is None:
            return len(next(iter(self.values()), ()))
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        rows = len(next(iter(self.values()), ()))
        events = "" if self.offsets is None else f" in {self._events()} events"
        return f"<Table of {rows} rows{events}: {', '.join(self)}>"


class Data(Mapping[str, Any]):
    """Tables and images under the names that their HDF5 file has, such as `data["seeds"]`.

    `data | other` is a plain dict with the entries of both.
    """

    def __init__(self, names: Callable[[], Iterable[str]], fetch: Callable[[str], Any]) -> None:
        # A call on a GPU is shorter than the wrapping of all its arrays, so that waits.
        self._list_names = names
        self._fetch = fetch
        self._columns: dict[str, list[str]] | None = None
        self._fetched: dict[str, Any] = {}

    def _groups(self) -> dict[str, list[str]]:
        if self._columns is None:
            groups: dict[str, list[str]] = {}
            for name in self._list_names():
                group, _, column = name.rpartition("/")
                groups.setdefault(group or column, []).extend([column] if group else [])
            self._columns = groups
        return self._columns

    def __getitem__(self, name: str) -> Any:
        if name not in self._fetched:
            columns = {column: self._fetch(f"{name}/{column}") for column in self._groups()[name]}
            self._fetched[name] = Table(columns) if columns else self._fetch(name)
        return self._fetched[name]

    def with_entry(self, path: str, value: Any) -> Data:
        """These tables and one more array, under a name such as "events/number"."""
        return Data(
            lambda: dict.fromkeys([*self._list_names(), path]),
            lambda name: value if name == path else self._fetch(name),
        )

    def __contains__(self, name: object) -> bool:
        return name in self._groups()

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups())

    def __len__(self) -> int:
        return len(self._groups())

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def _arrays(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {}
        for name, entry in self.items():
            if not isinstance(entry, Table):
                arrays[name] = entry
                continue
            arrays |= {f"{name}/{column}": values for column, values in entry.items()}
            if entry.offsets is not None:
                arrays[f"{name}/offsets"] = entry.offsets
        return arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data, (self._arrays(),)

    def __repr__(self) -> str:
        return f"<Data: {', '.join(self)}>"


def as_data(arrays: Mapping[str, Any]) -> Data:
    """From names such as "seeds/pt"."""
    return Data(arrays.keys, arrays.__getitem__)


class Frames(Data):
    """What a sensor gives."""

    def __init__(
        self,
        names: Callable[[], Iterable[str]],
        fetch: Callable[[str], Any],
        options: Callable[[], dict[str, Any]],
    ) -> None:
        super().__init__(names, fetch)
        self._options = options

    @staticmethod
    def of(data: Data, options: Callable[[], dict[str, Any]]) -> Frames:
        return Frames(data._list_names, data._fetch, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return as_frames, (self._arrays(), self.options)

    @property
    def options(self) -> dict[str, Any]:
        """Those that were given, with the `seed`, `first_frame` and `black_level` in force.

        `sensor(scene, **frames.options)` makes the same frames again.
        """
        return self._options()


def as_frames(arrays: Mapping[str, Any], options: dict[str, Any]) -> Frames:
    return Frames(arrays.keys, arrays.__getitem__, options.copy)
