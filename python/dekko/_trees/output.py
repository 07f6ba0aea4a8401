"""Results as a tree with one entry for each event."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .tree import Column, Tree, joined, offsets_of

LEAST_BYTES_AT_ONCE = 1 << 20  # Small baskets and row groups are slow to write and to read.
FORMAT = 1
Tables = dict[str, dict[str, Column]]  # Under "" stand the branches with one number for each event.


class TreeWriter(Protocol):
    def write(self, tables: Tables, units: Mapping[str, str]) -> None: ...
    def close(self, note: str) -> None: ...


def in_unit(values: NDArray[Any], given: str, wanted: str) -> NDArray[Any]:
    multiplier, divisor = _native.conversion(given, wanted)
    if multiplier == divisor:
        return values
    scaled: NDArray[Any] = values.astype(np.float64) * multiplier / divisor
    return scaled.astype(values.dtype)


def hit_ranges(counts: NDArray[Any], offsets: NDArray[np.int64]) -> dict[str, Column]:
    """Where each row's hits lie within its event, under EDM4hep's names."""
    ends = offsets_of(counts)
    before = np.repeat(ends[offsets[:-1]], np.diff(offsets))
    return {
        "hits_begin": Column((ends[:-1] - before).astype(np.int32), offsets),
        "hits_end": Column((ends[1:] - before).astype(np.int32), offsets),
    }


class Output:
    def __init__(self, writer: TreeWriter, energy_unit: str, length_unit: str) -> None:
        self._writer = writer
        self._input_units = energy_unit, length_unit
        self._waiting: list[Tables] = []
        self._waiting_bytes = 0
        self._branches: dict[str, tuple[str, str, str]] = {}  # The array, its unit and dekko's.
        self._types: dict[str, dict[str, Any]] = {}

    def write(self, arrays: Mapping[str, tuple[NDArray[Any], str]]) -> None:
        offsets = {
            name[:-8]: values for name, (values, _) in arrays.items() if name.endswith("/offsets")
        }
        if not arrays:
            return
        tables: Tables = {}
        if "segment_hits" in offsets:
            if "segments" not in offsets:
                raise ValueError("columns: in a tree, segment_hits needs a column of segments too")
            tables["segments"] = hit_ranges(np.diff(offsets["segment_hits"]), offsets["segments"])
            offsets["segment_hits"] = offsets["segment_hits"][offsets["segments"]]
        if "members" in offsets and "clusters/n_cells" in arrays:
            tables["clusters"] = hit_ranges(arrays["clusters/n_cells"][0], offsets["clusters"])
        for name, (values, own_unit) in arrays.items():
            table, _, column = name.partition("/")
            if column == "offsets":
                continue
            branch = (
                "event"
                if name == "events/number"
                else name.removeprefix("events/").replace("/", "_")
            )
            unit = _native.spelled(own_unit, *self._input_units)
            self._branches[branch] = name, unit, own_unit
            stored = Column(in_unit(values, own_unit, unit), offsets.get(table))
            group, key = (table, column) if table in offsets else ("", branch)
            tables.setdefault(group, {})[key] = stored
            self._waiting_bytes += values.nbytes
        self._waiting.append(tables)
        if self._waiting_bytes >= LEAST_BYTES_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        batches, self._waiting, self._waiting_bytes = self._waiting, [], 0
        is_first = not self._types
        for batch in batches:
            for table, columns in batch.items():
                for name, column in columns.items():
                    if not is_first and name not in self._types.get(table, ()):
                        raise ValueError(
                            f"/{table}/{name}: has come after the tree was begun without it"
                        )
                    self._types.setdefault(table, {})[name] = column.values.dtype

        def column_in(columns: Mapping[str, Column], name: str, kind: Any) -> Column:
            """A batch without rows may lack an optional column."""
            return columns.get(name) or Column(
                np.empty(0, kind), next(iter(columns.values())).offsets
            )

        self._writer.write(
            {
                table: {
                    name: joined([column_in(b[table], name, kind) for b in batches])
                    for name, kind in kinds.items()
                }
                for table, kinds in self._types.items()
            },
            {branch: unit for branch, (_, unit, _) in self._branches.items()},
        )

    def close(self, options: Mapping[str, Any]) -> None:
        if self._waiting:
            self._flush()
        if not self._types:
            raise ValueError("columns: leaves nothing to write")
        note = {"dekko_format": FORMAT, "dekko_version": _native.version, "options": options}
        self._writer.close(json.dumps(note | {"branches": self._branches}))


class StoredOutput:
    """Such a tree as the arrays that it was made from, in dekko's units."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        try:
            note = json.loads(tree.note)
            version, self.options, branches = (
                note[key] for key in ("dekko_format", "options", "branches")
            )
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{tree.name}: is not an output of dekko") from None
        if version != FORMAT:
            raise ValueError(
                f"{tree.name}: dekko_format: is {version}, but this release reads format {FORMAT}"
            )
        self._arrays = {name: (branch, *units) for branch, (name, *units) in branches.items()}
        for name, stored in list(self._arrays.items()):
            if tree.is_list(stored[0]):
                self._arrays.setdefault(f"{name.partition('/')[0]}/offsets", stored)

    def names(self) -> list[str]:
        return list(self._arrays)

    def _whole(self, branch: str) -> Column:
        return self._tree.read([branch], 0, self._tree.entries)[branch]

    def fetch(self, name: str) -> Any:
        if name == "segment_hits/offsets":
            return offsets_of(
                self._whole("segments_hits_end").values - self._whole("segments_hits_begin").values
            )
        branch, unit, own_unit = self._arrays[name]
        values, offsets = self._whole(branch)
        if name.endswith("/offsets"):
            return offsets
        return in_unit(values, unit, own_unit).astype(values.dtype.newbyteorder("="), copy=False)
