"""ROOT, Parquet and Arrow, in files and in memory. Each library is imported at its first use."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .. import _native
from .._arrays import library_of, on_host
from .events import Arrays, Events
from .layouts import Layout, layout_of
from .output import Output, TreeWriter
from .seeding import choose_columns
from .tree import Column, EntryError, Tree

TABLES = {"seed": "spacepoints", "cluster": "cells", "segments": "space_points"}
# A run opens each of several files for a check, for a survey and for its events. That takes seconds
# for a tree of thousands of branches, and keeping it open takes tens of megabytes.
KEPT_OPEN = 8
MAP_TREES = {
    "neighbour_map": ("neighbours",),
    "noise_map": ("noisyCells",),
    "geometry/cells": ("cells", "geometry"),
}


def open_tree(path: Path, name: str | None = None, usual: tuple[str, ...] = ()) -> Tree:
    kind = _native.tree_format_of(path)
    if "ROOT" in kind:
        from . import root

        return root.open_root(path, name, usual or root.USUAL_TREES)
    if not kind:
        cause = "is no ROOT or Parquet file" if path.exists() else "No such file or directory"
        raise ValueError(f"{path}: cannot be read: {cause}")
    from . import parquet

    return parquet.open_parquet(path, "Arrow" in kind)


def tree_in_memory(data: Any) -> Tree:
    if library_of(data) == "pyarrow":
        from . import parquet

        return parquet.ArrowTree(data)
    from . import root

    return (
        root.AwkwardTree(data) if library_of(data) == "awkward" else root.tree_of(data.name, data)
    )


def plain_columns(table: Any) -> list[tuple[str, Any]]:
    """Of an Awkward Array or an Arrow table, or of a mapping that has lists of those kinds."""
    found: dict[str, Any] = {}
    if library_of(table):
        tree = tree_in_memory(table)
        for branch in tree.branches:
            try:
                found |= tree.read([branch], 0, tree.entries)
            except ValueError as error:
                found[branch] = error
    else:
        for name, values in table.items():
            try:
                found[name] = column_in_memory(values) if library_of(values) else values
            except EntryError as error:
                found[name] = ValueError(f"entry {error.entry}: {error}")
    lists = {
        n: c.offsets for n, c in found.items() if isinstance(c, Column) and c.offsets is not None
    }
    columns = [(n, c.values if isinstance(c, Column) else c) for n, c in found.items()]
    if not lists:
        return columns
    first, offsets = next(iter(lists.items()))
    unlike = ValueError(f"its lists differ in length from those of {first}")
    return [
        *(
            (n, unlike if n in lists and lists[n].tobytes() != offsets.tobytes() else c)
            for n, c in columns
        ),
        ("offsets", offsets),
    ]


def column_in_memory(values: Any) -> Column:
    if library_of(values) == "pyarrow":
        from . import parquet

        return parquet.column_of(values)
    from . import root

    return root.column_of(values)


class Files:
    """What a run calls, from any of its threads, to read and write these formats."""

    def __init__(self, runner: _native.Runner) -> None:
        self._table = TABLES[runner.name()]
        self._units = runner.units_of(self._table)
        self._options: dict[str, Any] = runner.values()
        self._unit_options = self._text("energy-unit"), self._text("length-unit")
        self.has_options = any(self._options[name] for name in ("tree", "hits", "column"))
        self._input_units: tuple[str, str] | None = None
        self._branches: dict[str, tuple[Mapping[str, str], bool]] = {}  # By the input's name.
        self._takes_all = False  # Also the columns that the options do not need.
        self._kept: dict[Path, Events] = {}

    def _text(self, option: str) -> str:
        return "".join(self._options[option])

    def layout(self, tree: Tree) -> Layout:
        found = layout_of(
            tree, self._table, list(self._units), self._options["hits"], self._options["column"]
        )
        for branches in found.collections:
            if not self._options.get("volumes"):
                branches.pop("volume_id", None)
            if self._table == "spacepoints":
                choose_columns(branches, self._options, self._takes_all, tree.name)
            if self._options.get("reach") or self._options.get("neighbour-map"):
                for size in ("dx", "dy", "dz", "deta", "dtheta", "dphi"):
                    branches.pop(size, None)
        return found

    def tree(self, path: Path) -> Tree:
        return open_tree(path, self._text("tree"))

    def _events(self, tree: Tree) -> Events:
        events = Events(tree, self._table, self.layout(tree), self._units, *self._unit_options)
        self._input_units = self._input_units or (events.energy_unit, events.length_unit)
        branches = {
            name: " or ".join(one[name] for one in events.collections if name in one)
            for name in events.collections[0]
        }
        self._branches[tree.name] = branches, events.has_lists
        return events

    def open(self, path: Path) -> Events:
        events = self._kept.get(path) or self._events(self.tree(path))
        if len(self._kept) < KEPT_OPEN:
            self._kept[path] = events
        return events

    def in_memory(self, data: Any) -> Arrays:
        events = self._events(tree_in_memory(data))
        return events.read(0, events.count)

    def table(self, path: Path, group: str) -> Arrays:
        tree = open_tree(path, usual=MAP_TREES[group])
        layout = layout_of(tree, group, [])
        branches = layout.collections[0]
        stored = tree.read(branches.values(), 0, tree.entries)
        arrays = {}
        for name, branch in branches.items():
            values, offsets = stored[branch]
            unit = tree.unit(branch) or (layout.energy_unit if name in ("sigma", "offset") else "")
            if (offsets is not None) != (name == "neighbour"):
                raise ValueError(f"{path}: {branch}: the tree must have one entry for each cell")
            if name == "sigma" and not unit:
                raise ValueError(
                    f"{path}: {branch}: its unit is not known; label it, or give GeV in noiseLevel"
                )
            is_key = group == "neighbour_map" and name == "id"
            arrays["neighbour_map_cells/id" if is_key else f"{group}/{name}"] = (
                on_host(values),
                unit,
            )
            if offsets is not None:
                arrays[f"{group}/offsets"] = offsets, ""
        return arrays

    def create(self, path: Path, temporary: Path) -> Output:
        compress = self._options["compress"][0]
        if path.suffix.lower() == ".root":
            from .root import RootWriter

            writer: TreeWriter = RootWriter(temporary, compress)
        else:
            from .parquet import ParquetWriter

            writer = ParquetWriter(temporary, compress)
        return Output(writer, *(self._input_units or self._unit_options))

    @contextlib.contextmanager
    def in_use(self, takes_all: bool = False) -> Iterator[None]:
        """For one run."""
        self._takes_all = takes_all
        try:
            yield
        except ValueError as error:
            error.args = (self._in_the_trees_words(str(error)),)
            raise
        finally:
            self._input_units, self._branches, self._kept = None, {}, {}

    def _in_the_trees_words(self, message: str) -> str:
        """The library names its own columns, and events."""
        for name, (branches, has_lists) in self._branches.items():
            found = re.match(rf"({re.escape(name)}: )?/{self._table}/(\w+)(, event)?", message)
            if found and found[2] in branches:
                item = (", entry" if has_lists else ", event") if found[3] else ""
                return f"{name}: {branches[found[2]]}{item}{message[found.end() :]}"
        return message
