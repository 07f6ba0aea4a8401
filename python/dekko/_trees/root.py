"""TTrees and RNTuples through uproot, and Awkward Arrays."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .tree import NO_NUMBERS, Column, EntryError, Tree, as_vectors, library, offsets_of, refusing

ak = library("awkward", "root")

NOTE = "dekko"
OUTPUT_TREE = "events"
USUAL_TREES = ("events", "spacePoints", "spacepoints", "muonSpacePoints", "GNN4ITk")


def column_of(array: Any) -> Column:
    if array.fields or array.ndim > 3:
        return NO_NUMBERS
    if array.ndim == 3:
        inner = column_of(ak.flatten(array))
        return as_vectors(
            inner.values,
            np.asarray(ak.flatten(ak.num(array, 2))),
            offsets_of(np.asarray(ak.num(array))),
        )
    counts = None
    for axis in range(array.ndim):
        if array.layout.is_option and ak.any(missing := ak.is_none(array)):
            row = int(ak.argmax(missing))
            entry = row if counts is None else int(np.cumsum(counts).searchsorted(row, "right"))
            raise EntryError(entry, "a value is missing")
        if axis < array.ndim - 1:
            counts = np.asarray(ak.num(array))
            array = ak.flatten(array)
    values = ak.to_numpy(array, allow_missing=False)
    return Column(values, None if counts is None else offsets_of(counts))


def leaves(array: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    for field in array.fields:
        inner = array[field]
        if inner.fields:
            yield from leaves(inner, (*path, field))
        else:
            yield ".".join((*path, field)), inner


class AwkwardTree(Tree):
    def __init__(self, array: Any) -> None:
        self._leaves = dict(leaves(array))
        super().__init__("the array", len(array), self._leaves)

    def _fetch(self, branch: str, start: int, stop: int) -> Column:
        return column_of(self._leaves[branch][start:stop])


def block_end(ends: list[int], start: int, stop: int) -> int:
    return ends[bisect.bisect_left(ends, stop)] if stop > start else stop


class TTree(Tree):
    def __init__(self, name: str, tree: Any) -> None:
        # The member of a split class may or may not repeat its parent's name.
        self._branches = {}
        for path, branch in tree.iteritems(recursive=True):
            parent, _, leaf = path.rpartition("/")
            parent = parent.rpartition("/")[2].rstrip(".")
            if not branch.branches:
                self._branches[leaf if leaf.startswith(parent) else f"{parent}.{leaf}"] = branch
        # A list's counter, such as nHeader.eventNumber, could be taken for the list.
        for branch in list(self._branches.values()):
            for leaf in branch.member("fLeaves"):
                if counter := leaf.member("fLeafCount", none_if_missing=True):
                    self._branches.pop(counter.member("fName"), None)
        super().__init__(name, tree.num_entries, self._branches)

    def _fetch(self, branch: str, start: int, stop: int) -> Column:
        stored = self._branches[branch]
        end = block_end(stored.entry_offsets, start, stop)
        return column_of(stored.array(entry_start=start, entry_stop=end, array_cache=None))

    def _blocks(self, branch: str) -> tuple[Any, Any]:
        stored = self._branches[branch]
        width = self._fetch(branch, 0, 0).values.itemsize
        sizes = [stored.basket_uncompressed_bytes(i) // width for i in range(stored.num_baskets)]
        return stored.entry_offsets[1 : len(sizes) + 1], sizes


class RNTuple(Tree):
    def __init__(self, name: str, ntuple: Any) -> None:
        self._ntuple = ntuple
        self._fields = {
            path: field for path, field in ntuple.iteritems(recursive=True) if not field.keys()
        }
        self._ends = [one.num_first_entry + one.num_entries for one in ntuple.cluster_summaries]
        super().__init__(name, ntuple.num_entries, self._fields)

    def _fetch(self, branch: str, start: int, stop: int) -> Column:
        end = block_end(self._ends, start, stop)
        return column_of(
            self._fields[branch].array(entry_start=start, entry_stop=end, array_cache=None)
        )

    def _blocks(self, branch: str) -> tuple[Any, Any]:
        form = self._fields[branch].to_akform()[0]
        while not form.is_numpy:
            form = form.contents[0] if form.is_record else form.content
        column = int(form.form_key.rpartition("-")[2])
        pages = [cluster[column].pages for cluster in self._ntuple.page_link_list]
        return self._ends, [sum(page.num_elements for page in own) for own in pages]


def tree_of(name: str, stored: Any) -> Tree:
    return (RNTuple if hasattr(stored, "cluster_summaries") else TTree)(name, stored)


def open_root(path: Path, wanted: str | None, usual: tuple[str, ...] = USUAL_TREES) -> Tree:
    uproot = library("uproot", "root")
    with refusing(str(path)):
        file = uproot.open(
            {str(path.absolute()): None}, handler=uproot.MultithreadedFileSource, array_cache=None
        )
    try:
        with refusing(str(path)):
            kinds = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
            names = [n for n, kind in file.classnames(cycle=False).items() if kind in kinds]
        found = [name for name in names if name.lower() == wanted.lower()] if wanted else names
        if len(found) > 1:
            found = [name for name in found if name in ((wanted,) if wanted else usual)]
        if len(found) != 1:
            cause = f"has no tree {wanted!r}" if wanted else "has no tree that dekko knows"
            advice = f"; the option tree takes one of {', '.join(names)}" if names else ""
            raise ValueError(f"{path}: {cause}{advice}")
        with refusing(str(path)):
            tree = tree_of(str(path), file[found[0]])
            tree.note = str(file[NOTE]) if NOTE in file and NOTE not in names else ""
    except ValueError:
        file.close()
        raise
    weakref.finalize(tree, file.close)
    return tree


class RootWriter:
    def __init__(self, path: Path, compress: bool) -> None:
        uproot = library("uproot", "root")
        self._file = uproot.recreate(
            path.open("r+b"), compression=uproot.ZSTD(9 if compress else 1)
        )
        self._tree: Any = None

    def write(self, tables: Mapping[str, Mapping[str, Column]], units: Mapping[str, str]) -> None:
        branches = {name: ak.Array(column.values) for name, column in tables.get("", {}).items()}
        for table, columns in tables.items():
            if not table:
                continue
            # As records, so that a table's branches share one counter.
            fields = [ak.contents.NumpyArray(column.values) for column in columns.values()]
            offsets = ak.index.Index64(next(iter(columns.values())).offsets)
            records = ak.contents.RecordArray(fields, list(columns))
            branches[table] = ak.Array(ak.contents.ListOffsetArray(offsets, records))
        if self._tree is None:
            types = {name: array.type.content for name, array in branches.items()}
            self._tree = self._file.mktree(OUTPUT_TREE, types)
        if any(map(len, branches.values())):
            self._tree.extend(branches)

    def close(self, note: str) -> None:
        self._file[NOTE] = note
        self._file.close()
