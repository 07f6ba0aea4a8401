"""Calls into the library."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import HOST_DEVICES, copy_of, is_on_gpu, on_host, stated_unit
from ._options import scalars
from ._tables import Data, File, Table, as_data

TEXTS = {"geometry/samplings/name", "geometry/samplings/calorimeter"}
OFFSETS = np.dtype(np.int64)
NO_WAIT = -1


class Device(NamedTuple):
    """Where dekko runs. `stream` is its stream, as DLPack numbers them, and `number` its GPU's."""

    backend: str
    name: str
    threads: int
    is_gpu: bool
    stream: int
    number: int


@functools.cache
def device() -> Device:
    """Starts Kokkos, if nothing has yet."""
    return Device(*_native.device())


def select_gpu(number: int) -> None:
    """Chooses the GPU of all later calls, and makes it this thread's current one. Without this, the
    first call takes the GPU that is current then, as torch or CuPy have set it."""
    _native.select_gpu(number)


def fetcher(outcome: Any, kind: type | None) -> Callable[[str], Any]:
    """Gives a call's arrays by name, as the `kind` of array that its input on a GPU had."""

    def fetch(name: str) -> Any:
        array = outcome.get(name, kind is not None)
        if kind is None or isinstance(array, (np.ndarray, list)):
            return array
        return sys.modules[kind.__module__.partition(".")[0]].from_dlpack(array)

    return fetch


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


class Step:
    """An algorithm, a reader or a simulator, with its options set."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self._native = _native.Step(name)
        self._options = options
        for key, value in options.items():
            if value is not None:
                self._native.set(key, scalars(key, value))
        schema = self._native.schema()
        self._types = {key: np.dtype(text) for key, (text, _) in schema.items()}
        self._units = {key: unit for key, (_, unit) in schema.items()}
        self._judged_names: set[tuple[Any, ...]] = set()
        self._columns: dict[str, list[tuple[str, str, Any]]] = {}
        for path in [*self._types, *TEXTS]:
            group, _, column = path.rpartition("/")
            self._columns.setdefault(group, []).append((column, path, self._types.get(path)))

    def set_up(
        self, data: Mapping[str, Any] | None = None, groups: Iterable[str] = (), path: File = ""
    ) -> Step:
        self._native.set_up(self._arrays({} if data is None else data, groups)[0], path)
        return self

    def run(self, data: Mapping[str, Any] | None = None, groups: Iterable[str] = ()) -> Data:
        """The results stay on a GPU if any input was there, and then are of that one's kind."""
        arrays, kind = self._arrays({} if data is None else data, groups)
        outcome = self._native.run(arrays)
        return Data(outcome.names, fetcher(outcome, kind))

    def expose(
        self, data: Mapping[str, Any], groups: Iterable[str], first_frame: int | None
    ) -> Frames:
        """`run` for the sensor, which is told all the input's names and reports what it chose."""
        arrays, kind = self._arrays(data, groups)
        names = [str(name) for name in data.keys() if name != "extra"]  # noqa: SIM118
        arrays["names"] = names + [name for name in arrays if name.startswith("extra")]
        outcome = self._native.run(arrays, first_frame)
        given = self._options
        return Frames(outcome.names, fetcher(outcome, kind), lambda: {**given, **outcome.chosen()})

    def options_from_here(self) -> dict[str, Any]:
        """Those with which a new step would go on as this one does."""
        return {**self._options, **self._native.state()}

    def warn_of_near_names(self, group: str, present: Any, known: Iterable[str]) -> None:
        """Once for each set of names in the mapping `present`."""
        if (names := (group, *present.keys())) in self._judged_names:
            return
        self._judged_names.add(names)
        for line in _native.near_name_warnings(group, [*map(str, names[1:])], [*known]):
            warnings.warn(line, stacklevel=2)

    def check_units(self, data: Mapping[str, Any], groups: Iterable[str]) -> None:
        for group in groups:
            for key, name, _ in self._columns[group]:
                if group in data and key in getattr(data[group], "keys", tuple)():
                    self._check_unit(name, data[group][key])

    def _check_unit(self, name: str, value: Any) -> None:
        if fault := _native.unit_fault(stated_unit(value), self._units.get(name, "")):
            raise ValueError(f"/{name}: {fault}")

    def copy_of_input(self, data: Mapping[str, Any], groups: Iterable[str]) -> Data:
        """The arrays of these groups that the step reads."""
        return as_data(
            {
                name: list(value) if name in TEXTS else copy_of(value)
                for group in groups
                if group in data
                for name, _, value in self._entries(group, data[group])
            }
        )

    def unread_columns(self, group: str, table: Any) -> set[Any]:
        return set(table.keys()) - {column for column, _, _ in self._columns[group]}

    def _arrays(
        self, data: Mapping[str, Any], groups: Iterable[str]
    ) -> tuple[dict[str, Any], type | None]:
        if not hasattr(data, "keys"):
            raise ValueError(
                f"the input must be a mapping of tables and images, not {type(data).__name__}"
            )
        arrays: dict[str, Any] = {}
        first = last = None
        for group in groups:
            if group not in data:
                continue
            for name, wanted, value in self._entries(group, data[group]):
                # On a GPU this loop is a good part of a short call, so the usual case comes first.
                # One wait for a framework's current stream covers its other arrays too.
                if type(value) is last and value.__dlpack_device__()[0] not in HOST_DEVICES:
                    arrays[name] = value.__dlpack__(stream=NO_WAIT)
                elif name in TEXTS:
                    arrays[name] = [
                        text.decode() if isinstance(text, bytes) else str(text) for text in value
                    ]
                elif type(value) is np.ndarray:
                    arrays[name] = on_host(name, value, wanted)
                elif not is_on_gpu(value):
                    self._check_unit(name, value)
                    arrays[name] = on_host(name, value, wanted)
                elif device().is_gpu:
                    arrays[name] = value.__dlpack__(stream=device().stream)
                    last = type(value)
                    first = first or last
                else:
                    raise ValueError(
                        f"/{name}: is on a GPU, but this dekko was built for {device().backend}"
                    )
        return arrays, first

    def _entries(self, group: str, entry: Any) -> list[tuple[str, Any, Any]]:
        """The name, the wanted type and the value of each array of `entry` that the step reads."""
        if not hasattr(entry, "keys"):
            if group in self._columns:
                raise ValueError(f"/{group}: must be a mapping of columns")
            return [(group, self._types.get(group), entry)]
        if group not in self._columns:
            return [(f"{group}/{key}", self._types.get(group), entry[key]) for key in entry]
        columns = self._columns[group]
        found = [(name, wanted, entry[key]) for key, name, wanted in columns if key in entry]
        if len(entry.keys()) > len(found):
            self.warn_of_near_names(f"/{group}", entry, (key for key, _, _ in columns))
        if isinstance(entry, Table) and entry.offsets is not None:
            found.append((f"{group}/offsets", OFFSETS, entry.offsets))
        return found
