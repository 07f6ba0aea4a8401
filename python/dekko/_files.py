"""Files that dekko wrote."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from ._tables import Data, File, as_data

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
    """A file that dekko wrote.

    Above 64 MiB, each table or image is read when it is first used, and that raises ValueError if
    the file has changed meanwhile. `dict(load(path))` reads all at once.
    """
    stored = Stored(path)
    if sum(stored.sizes().values()) > READ_AT_ONCE:
        return Data(stored.sizes, stored.fetch)
    with stored.opened() as file:
        return as_data({name: values_of(file[name]) for name in stored.sizes()})


def load_later(path: File) -> Data:
    """Reads nothing until it is used."""
    stored = Stored(path)
    return Data(stored.sizes, stored.fetch)


class Stored:
    """An HDF5 file as it is now."""

    def __init__(self, path: File) -> None:
        self._path = path
        self._whole_path = os.path.abspath(path)
        self._identity = identity(self._whole_path)
        self._sizes: dict[str, int] = {}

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

    def sizes(self) -> dict[str, int]:
        """The bytes of each dataset."""

        def note(name: str, item: Any) -> None:
            if hasattr(item, "nbytes"):
                self._sizes[name] = item.nbytes

        if not self._sizes:
            with self.opened() as file:
                file.visititems(note)
        return self._sizes

    def fetch(self, name: str) -> Any:
        with self.opened() as file:
            return values_of(file[name])

    def _check(self) -> None:
        if identity(self._whole_path) != self._identity:
            raise ValueError(
                f"{self._path}: has changed since it was loaded; "
                "dict(dekko.load(path)) reads all at once"
            )
