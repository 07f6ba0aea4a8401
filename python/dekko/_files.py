"""Files that dekko wrote."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import _native
from ._tables import Data, File, as_data
from ._trees import open_tree
from ._trees.output import StoredOutput

READ_AT_ONCE = 64 << 20  # Bytes.


def identity(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def values_of(dataset: Any) -> Any:
    import h5py

    if not h5py.check_string_dtype(dataset.dtype):
        return dataset[()]
    return dataset.asstr()[()] if dataset.ndim == 0 else list(dataset.asstr())


def load(path: File) -> Data:
    """An HDF5, ROOT or Parquet file that dekko wrote, in dekko's own units.

    Above 64 MiB, each table or image is read when it is first used, and that raises ValueError if
    the file has changed meanwhile. `dict(load(path))` reads all at once.
    """
    file = stored(path)
    return Data(file.names, file.fetch) if file.size() > READ_AT_ONCE else as_data(file.whole())


def load_later(path: File) -> Data:
    """Reads nothing until it is used."""
    file = stored(path)
    return Data(file.names, file.fetch)


def load_frames_later(path: File, name: str) -> Data:
    """A FITS, TIFF or NPY output, which does not say what `name` its frames have."""
    file = StoredFrames(path)
    return Data(lambda: [name], file.fetch)


def holds_frames(path: File) -> bool:
    """Whether an output is neither HDF5 nor a tree."""
    import h5py

    return os.path.isfile(path) and not h5py.is_hdf5(path) and not _native.tree_format_of(path)


def stored(path: File) -> StoredHdf5 | StoredTree:
    return StoredTree(path) if _native.tree_format_of(path) else StoredHdf5(path)


class Stored:
    """A file as it is now."""

    def __init__(self, path: File) -> None:
        self._path = path
        self._whole_path = os.path.abspath(path)
        self._identity = identity(self._whole_path)

    def _check(self) -> None:
        if identity(self._whole_path) != self._identity:
            raise ValueError(
                f"{self._path}: has changed since it was loaded; "
                "dict(dekko.load(path)) reads all at once"
            )


class StoredFrames(Stored):
    def fetch(self, name: str, frames: tuple[int, int] | None = None) -> Any:
        self._check()
        outcome = _native.Runner("sensor").read([self._whole_path], {}, frames)
        values = outcome.get("photo", False)
        kind = {"codes": "u2", "counts": "u4", "flags": "u1"}.get(name, values.dtype)
        return values.astype(kind).reshape(-1, *values.shape[-2:])


class StoredTree(Stored):
    @functools.cached_property
    def _output(self) -> StoredOutput:
        self._check()
        return StoredOutput(open_tree(Path(self._whole_path)))

    def size(self) -> int:
        return os.path.getsize(self._whole_path)

    def names(self) -> list[str]:
        return self._output.names()

    def options(self) -> dict[str, Any]:
        return dict(self._output.options)

    def fetch(self, name: str) -> Any:
        self._check()
        return self._output.fetch(name)

    def whole(self) -> dict[str, Any]:
        return {name: self.fetch(name) for name in self.names()}


class StoredHdf5(Stored):
    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        import h5py

        self._check()
        try:
            with h5py.File(self._whole_path) as file:
                if (found := file.attrs.get("dekko_format", 1)) != 1:
                    raise ValueError(
                        f"{self._path}: dekko_format: is {found}, but this release reads format 1"
                    )
                yield file
        except OSError as error:
            raise ValueError(f"{self._path}: cannot be opened as HDF5: {error}") from None
        self._check()

    @functools.cached_property
    def _sizes(self) -> dict[str, int]:
        sizes = {}

        def note(name: str, item: Any) -> None:
            if hasattr(item, "nbytes"):
                sizes[name] = item.nbytes

        with self.opened() as file:
            file.visititems(note)
        return sizes

    def size(self) -> int:
        return sum(self._sizes.values())

    def names(self) -> list[str]:
        return list(self._sizes)

    def options(self) -> dict[str, Any]:
        with self.opened() as file:
            return dict(file.attrs)

    def fetch(self, name: str) -> Any:
        with self.opened() as file:
            return values_of(file[name])

    def whole(self) -> dict[str, Any]:
        with self.opened() as file:
            return {name: values_of(file[name]) for name in self._sizes}
