"""Files that the dekko program wrote."""

from __future__ import annotations

import os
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
    """A file that the dekko program wrote.

    Above 64 MiB, each table or image is read when it is first used, and that raises ValueError if
    the file has changed meanwhile. `dict(load(path))` reads all at once.
    """
    import h5py

    whole_path = os.path.abspath(path)
    loaded = identity(whole_path)
    sizes: dict[str, int] = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            sizes[name] = item.nbytes

    try:
        with h5py.File(path) as file:
            if (found := file.attrs.get("dekko_format", 1)) != 1:
                raise ValueError(
                    f"{path}: dekko_format: is {found}, but this release reads format 1"
                )
            file.visititems(note)
            if sum(sizes.values()) <= READ_AT_ONCE:
                return as_data({name: values_of(file[name]) for name in sizes})
    except OSError as error:
        raise ValueError(f"{path}: cannot be opened as HDF5: {error}") from None

    def fetch(name: str) -> Any:
        if identity(whole_path) == loaded:
            with h5py.File(whole_path) as file:
                values = values_of(file[name])
            if identity(whole_path) == loaded:
                return values
        raise ValueError(
            f"{path}: has changed since it was loaded; dict(dekko.load(path)) reads all at once"
        )

    return Data(sizes.keys, fetch)
