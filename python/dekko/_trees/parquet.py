"""Parquet and Arrow files, and Arrow tables, through pyarrow."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .tree import Column, EntryError, Tree, as_vectors, library, offsets_of, refusing

pa = library("pyarrow", "parquet")
pq = library("pyarrow.parquet", "parquet")

NOTE = "dekko"
VALUES_AT_ONCE = 1 << 18


def is_list(kind: Any) -> bool:
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def leaves(field: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """In the order of Parquet's columns."""
    kind = field.type
    while is_list(kind):
        kind = kind.value_type
    if not pa.types.is_nested(kind):
        yield (*path, field.name), field
    for i in range(kind.num_fields):
        yield from leaves(kind.field(i), (*path, field.name))


def column_of(array: Any, path: tuple[str, ...] = ()) -> Column:
    """Of the member at `path` within an array's records."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    offsets = None
    while True:
        if array.null_count:
            row = int(np.argmax(array.is_null().to_numpy(zero_copy_only=False)))
            raise EntryError(Column(np.empty(0), offsets).entry_of(row), "a value is missing")
        if is_list(array.type) and offsets is None:
            offsets = offsets_of(array.value_lengths().to_numpy())
            array = array.flatten()
        elif is_list(array.type) and offsets is not None:
            values = array.flatten().to_numpy(zero_copy_only=False)
            return as_vectors(values, array.value_lengths().to_numpy(), offsets)
        elif pa.types.is_struct(array.type) and path:
            array, path = array.field(path[0]), path[1:]
        else:
            return Column(array.to_numpy(zero_copy_only=False), offsets)


class SchemaTree(Tree):
    def __init__(self, name: str, entries: int, schema: Any) -> None:
        found = [leaf for field in schema for leaf in leaves(field)]
        self._schema = schema
        self._leaves = {".".join(path): (i, path, field) for i, (path, field) in enumerate(found)}
        super().__init__(name, entries, self._leaves)
        self.note = (schema.metadata or {}).get(NOTE.encode(), b"").decode(errors="replace")

    def unit(self, branch: str) -> str:
        labels = self._leaves[branch][2].metadata or {}
        return str(labels.get(b"units", labels.get(b"unit", b"")).decode(errors="replace"))


class ArrowTree(SchemaTree):
    def __init__(self, table: Any, name: str = "the table") -> None:
        self._table = table
        super().__init__(name, table.num_rows, table.schema)

    def _fetch(self, branch: str, start: int, stop: int) -> Column:
        path = self._leaves[branch][1]
        return column_of(self._table.column(path[0])[start:stop], path[1:])


class FeatherTree(SchemaTree):
    def __init__(self, path: Path) -> None:
        self._path = path
        whole = pa.ipc.open_file(pa.OSFile(str(path)))
        first = self._reader(0)
        self._ends = offsets_of([len(first.get_batch(i)) for i in range(first.num_record_batches)])
        super().__init__(str(path), int(self._ends[-1]), whole.schema)

    def _reader(self, field: int) -> Any:
        options = pa.ipc.IpcReadOptions(included_fields=[field])
        return pa.ipc.open_file(pa.OSFile(str(self._path)), options=options)

    def _fetch(self, branch: str, start: int, stop: int) -> Column:
        path = self._leaves[branch][1]
        if stop == start:
            return column_of(pa.array([], self._schema.field(path[0]).type), path[1:])
        block = int(self._ends.searchsorted(start, "right")) - 1
        batch = self._reader(self._schema.get_field_index(path[0])).get_batch(block)
        return column_of(batch.column(0)[start - self._ends[block] :], path[1:])

    def _blocks(self, branch: str) -> tuple[Any, Any]:
        ends = self._ends.tolist()
        return ends[1:], [
            len(self._fetch(branch, a, b).values) for a, b in zip(ends, ends[1:], strict=False)
        ]


class ParquetTree(SchemaTree):
    """A row group may be the whole file, so each column is streamed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        file = pq.ParquetFile(path)
        self._metadata = file.metadata
        self._groups = [self._metadata.row_group(i) for i in range(file.num_row_groups)]
        self._ends = offsets_of([group.num_rows for group in self._groups]).tolist()
        self._streams: dict[str, tuple[int, Iterator[Any]]] = {}
        super().__init__(str(path), self._ends[-1], file.schema_arrow)
        self.note = self.note or (file.metadata.metadata or {}).get(NOTE.encode(), b"").decode()

    def _blocks(self, branch: str) -> tuple[Any, Any]:
        column = self._leaves[branch][0]
        return self._ends[1:], [group.column(column).num_values for group in self._groups]

    def _stream(self, branch: str, start: int) -> Iterator[Any]:
        column = self._leaves[branch][0]
        file = pq.ParquetFile(
            self._path, metadata=self._metadata, buffer_size=1 << 20, pre_buffer=False
        )
        for number in range(bisect.bisect_right(self._ends, start) - 1, len(self._groups)):
            group, first = self._groups[number], self._ends[number]
            size = VALUES_AT_ONCE * group.num_rows // max(group.column(column).num_values, 1) + 1
            for batch in file.reader.iter_batches(size, [number], [column], use_threads=False):
                if first + len(batch) > start:
                    yield batch.column(0)[max(start - first, 0) :]
                first += len(batch)

    def _fetch(self, branch: str, start: int, stop: int) -> Column:
        path = self._leaves[branch][1]
        array = pa.array([], self._schema.field(path[0]).type)
        if stop > start:
            position, stream = self._streams.get(branch, (-1, iter(())))
            stream = stream if position == start else self._stream(branch, start)
            array = next(stream, array)
            self._streams[branch] = start + len(array), stream
        return column_of(array, path[1:])


def open_parquet(path: Path, is_feather: bool) -> Tree:
    with refusing(str(path)):
        return FeatherTree(path) if is_feather else ParquetTree(path)


class ParquetWriter:
    def __init__(self, path: Path, compress: bool) -> None:
        self._path = path
        self._level = 9 if compress else 1
        self._writer: Any = None

    def write(self, tables: Mapping[str, Mapping[str, Column]], units: Mapping[str, str]) -> None:
        arrays = {
            f"{table}_{name}" if table else name: pa.LargeListArray.from_arrays(offsets, values)
            if table
            else pa.array(values)
            for table, columns in tables.items()
            for name, (values, offsets) in columns.items()
        }
        schema = pa.schema(
            pa.field(name, array.type, False, {"units": units[name]} if units.get(name) else None)
            for name, array in arrays.items()
        )
        if self._writer is None:
            self._writer = pq.ParquetWriter(
                self._path,
                schema,
                compression="zstd",
                compression_level=self._level,
                use_dictionary=False,
            )
        self._writer.write_table(pa.table(list(arrays.values()), schema))

    def close(self, note: str) -> None:
        self._writer.add_key_value_metadata({NOTE: note})
        self._writer.close()
