"""A tree's events, as the arrays that a pipeline takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import on_host
from . import muon, seeding
from .layouts import REQUIRED, Layout
from .tree import Column, Indices, Tree

ENTRIES_AT_ONCE = 1 << 21
# A cell may lack these. The first six are NaN then, and a layer is 0.
MAY_BE_UNKNOWN = ("dx", "dy", "dz", "deta", "dtheta", "dphi", "layer")
Arrays = dict[str, tuple[Any, str]]


class Events:
    """An entry is an event if its branches are lists, and else a row with the number of its event.

    `units` has dekko's unit for each column, and `energy` and `length` are those of the options.
    """

    def __init__(
        self,
        tree: Tree,
        table: str,
        layout: Layout,
        units: Mapping[str, str],
        energy: str,
        length: str,
    ) -> None:
        self._tree, self._table, self._labels = tree, table, layout.labels
        self._lead = REQUIRED[table][0]
        self.has_lists = tree.is_list(layout.collections[0][self._lead])
        tree.vectors = {one[v] for one in layout.collections for v in seeding.VECTORS if v in one}
        self.collections = [self._of_one_kind(branches) for branches in layout.collections]
        self._columns = [
            name
            for name in dict.fromkeys(name for one in self.collections for name in one)
            if name in MAY_BE_UNKNOWN or all(name in one for one in self.collections)
        ]
        stated = {name: self._stated_unit(name) for name in self._columns}
        self.energy_unit = stated.get("energy", "").strip("[()]") or energy or layout.energy_unit
        self.length_unit = stated.get("x", "").strip("[()]") or length
        if table == "cells" and not self.energy_unit:
            raise ValueError(
                f"{tree.name}: {self.collections[0]['energy']}: its unit is not known; "
                "set energy-unit to GeV or MeV"
            )
        self._units = {
            name: stated.get(name) or _native.spelled(unit, energy or layout.energy_unit, length)
            for name, unit in units.items()
        }
        self._time_has_unit = bool(stated.get("t"))
        self._firsts: Indices | None
        self._firsts, self._numbers = (None, {}) if self.has_lists else self._index()
        self.count = tree.entries if self._firsts is None else len(self._firsts) - 1

    def _of_one_kind(self, branches: Mapping[str, str]) -> dict[str, str]:
        """A number for each entry, such as its time, is no column of the entry's hits."""
        kept = {n: b for n, b in branches.items() if self._tree.is_list(b) == self.has_lists}
        for name in REQUIRED[self._table]:
            if name not in kept:
                raise ValueError(
                    f"{self._tree.name}: {branches[name]}: "
                    f"{'has no lists' if self.has_lists else 'has lists'}, unlike the other columns"
                )
        return kept

    def _stated_unit(self, name: str) -> str:
        units = {self._tree.unit(one[name]) for one in self.collections if name in one}
        if len(units) > 1:
            raise ValueError(f"{self._tree.name}: the collections differ in the unit of {name}")
        return units.pop()

    def _read_labels(self, start: int, stop: int) -> dict[str, Indices]:
        """For each entry. A header is a list of one, and an empty one gives -1."""
        columns = self._tree.read(self._labels.values(), start, stop)
        found = {}
        for label, branch in self._labels.items():
            values, offsets = columns[branch]
            if values.dtype.kind == "f":
                is_exact = (values == np.floor(values)) & (
                    abs(values) <= 2 / np.finfo(values.dtype).eps
                )
                self._require(is_exact, branch, columns[branch], start, "is not an exact integer")
            numbers = values.astype(np.int64)
            if offsets is not None:
                numbers = np.where(np.diff(offsets) > 0, np.append(numbers, -1)[offsets[:-1]], -1)
            found["number" if label == "event" else label] = numbers
        return found

    def _index(self) -> tuple[Indices, dict[str, Indices]]:
        """The first entry of each event and the end of the last, and the events' numbers."""
        entries = self._tree.entries
        if "event" not in self._labels:
            return np.array([0, entries], np.int64), {}
        pieces = []
        last = None
        for start in range(0, max(entries, 1), ENTRIES_AT_ONCE):
            labels = self._read_labels(start, min(start + ENTRIES_AT_ONCE, entries))
            keys = np.stack(list(labels.values()))
            before = keys[:, :1] + 1 if last is None else last
            firsts = np.flatnonzero(np.diff(keys, prepend=before).any(axis=0))
            pieces.append(np.vstack([firsts + start, keys[:, firsts]]))
            last = keys[:, -1:]
        index = np.hstack(pieces)
        numbers = dict(zip(labels, index[1:], strict=True))
        order = np.lexsort(index[1:])
        if (again := order[1:][~np.diff(index[1:, order]).any(axis=0)]).size:
            raise ValueError(
                f"{self._tree.name}: {self._labels['event']}, entry {index[0, again.min()]}: event "
                f"{numbers['number'][again.min()]} has had rows before; sort the rows by event if "
                "they are of one collision, or else give each job's file as an input of its own"
            )
        return np.append(index[0], entries), numbers

    def sizes(self) -> tuple[list[int], list[int]]:
        """The events at which runs of like events end, and about how many rows each of them has."""
        if self._firsts is not None:
            return list(range(1, self.count + 1)), np.diff(self._firsts).tolist()
        blocks = [self._tree.blocks(one[self._lead]) for one in self.collections]
        ends = np.unique(np.concatenate([[self.count], *(ends for ends, _ in blocks)]))
        rows = np.zeros(len(ends), np.int64)
        for own_ends, values in blocks:
            each = np.append(values // np.maximum(np.diff(own_ends, prepend=0), 1), 0)
            rows += each[own_ends.searchsorted(ends)]
        return ends.tolist(), rows.tolist()

    def schema(self) -> dict[str, str]:
        """The optional columns shape the output, so all files of a run must agree in them."""
        labels = ["entry", *("number" if label == "event" else label for label in self._labels)]
        columns = {f"{self._table}/{name}": self._units.get(name, "") for name in self._columns}
        return columns | {f"events/{label}": "" for label in labels}

    def read(self, first: int, count: int, wanted: Sequence[str] = ()) -> Arrays:
        names = [name for name in self._columns if name in wanted or not wanted]
        if self._firsts is None:
            start, stop, rows = first, first + count, None
            labels = self._read_labels(start, stop) | {"entry": np.arange(start, stop)}
        else:
            start, stop = int(self._firsts[first]), int(self._firsts[first + count])
            rows = self._firsts[first : first + count + 1] - start
            labels = {label: all[first : first + count] for label, all in self._numbers.items()}
            labels["entry"] = rows[:-1] + start
        branches = [{name: one[name] for name in names if name in one} for one in self.collections]
        stored = self._tree.read((b for one in branches for b in one.values()), start, stop)
        parts = [self._checked(one, stored, start, rows) for one in branches]
        columns, offsets = parts[0] if len(parts) == 1 else self._merged(parts, names)
        arrays = {f"events/{label}": values for label, values in labels.items()}
        if self._table == "space_points":
            muon.complete_points(columns, self.collections[0])
            buckets = muon.buckets_of(columns.pop("bucket"), columns["muon_id"], offsets)
            arrays |= {f"buckets/{name}": values for name, values in buckets.items()}
        if self._table == "spacepoints":
            seeding.complete_points(columns, self.collections[0], self._time_has_unit)
        arrays[f"{self._table}/offsets"] = offsets
        return {name: (on_host(values), "") for name, values in arrays.items()} | {
            f"{self._table}/{name}": (on_host(values), self._units.get(name, ""))
            for name, values in columns.items()
        }

    def _require(
        self, holds: NDArray[np.bool_], branch: str, column: Column, start: int, cause: str
    ) -> None:
        if not holds.all():
            row = int(np.argmin(holds))
            place = f"{branch}, entry {start + column.entry_of(row)}"
            raise ValueError(f"{self._tree.name}: {place}: {column.values[row]} {cause}")

    def _checked(
        self,
        branches: Mapping[str, str],
        stored: Mapping[str, Column],
        start: int,
        rows: Indices | None,
    ) -> tuple[dict[str, NDArray[Any]], Indices]:
        first = next(iter(branches.values()))
        offsets = stored[first].offsets if rows is None else rows
        assert offsets is not None
        for name, branch in branches.items():
            column = stored[branch]
            if column.offsets is not None and (unlike := column.offsets != offsets).any():
                entry = int(np.argmax(unlike)) - 1
                own, others = np.diff(column.offsets)[entry], np.diff(offsets)[entry]
                raise ValueError(
                    f"{self._tree.name}: {branch}, entry {start + entry}: has {own} values, "
                    f"but {first} has {others}"
                )
            # A masked muon point may hold anything, a cell on the axis has no angles, and the
            # library judges times.
            may_be_nan = (
                name in (*MAY_BE_UNKNOWN[:-1], "eta", "phi", *seeding.TIMES)
                or self._table == "space_points"
            )
            if column.values.dtype.kind == "f" and not may_be_nan:
                is_finite = np.isfinite(column.values)
                is_finite = is_finite.all(axis=1) if branch in self._tree.vectors else is_finite
                self._require(is_finite, branch, column, start, "is not finite")
        return {name: stored[branch].values for name, branch in branches.items()}, offsets

    def _merged(
        self, parts: Sequence[tuple[dict[str, NDArray[Any]], Indices]], names: Sequence[str]
    ) -> tuple[dict[str, NDArray[Any]], Indices]:
        """In each event, one collection after another."""
        offsets = np.sum([own for _, own in parts], axis=0)
        places = np.empty(offsets[-1], np.int64)  # In the collections laid end to end.
        origins = {
            "collection": np.empty(len(places), np.int32),
            "source_row": np.empty(len(places), np.int32),
        }
        starts, before = offsets[:-1], 0
        for number, (_, own) in enumerate(parts):
            counts = np.diff(own)
            rows = np.arange(own[-1]) - np.repeat(own[:-1], counts)
            to = np.repeat(starts, counts) + rows
            places[to] = before + np.arange(own[-1])
            origins["collection"][to], origins["source_row"][to] = number, rows
            starts, before = starts + counts, before + own[-1]
        merged = origins if self._table == "cells" else {}
        for name in names:
            unknown = 0 if name == "layer" else np.nan
            pieces = [columns.get(name, np.full(own[-1], unknown)) for columns, own in parts]
            # NumPy would join signed and unsigned ids as floats.
            if {piece.dtype.kind for piece in pieces} == {"i", "u"}:
                pieces = [piece.astype(np.int64) for piece in pieces]
            merged[name] = np.concatenate(pieces)[places]
        return merged, offsets
