"""A user's tables and images as plain arrays under the library's names. It judges them itself."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from . import _native
from ._device import device
from ._tables import Table

# In DLPack's numbers: ordinary memory, and memory that is page-locked for CUDA or HIP.
HOST_DEVICES = (1, 3, 11)
NO_WAIT = -1


def library_of(value: Any) -> str:
    """Of an array, a table or a tree that `_trees` reads; else empty."""
    name = type(value).__module__.partition(".")[0]
    return name if name in ("awkward", "pyarrow", "uproot") else ""


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] not in HOST_DEVICES


def copy_of(value: Any) -> Any:
    """A column that no longer changes with the caller's, on the same device."""
    if not is_on_gpu(value):
        return np.array(value)
    return value.clone() if hasattr(value, "clone") else value.copy()


def stated_unit(value: Any) -> str:
    """The attribute `units` of an HDF5 dataset, or of an array of xarray or pandas."""
    unit = np.ravel(getattr(value, "attrs", {}).get("units", ""))
    text = unit[0] if unit.size == 1 else ""
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)


def on_host(value: Any) -> Any:
    """Contiguous and in this machine's byte order; or else the reason why it holds no numbers."""
    if isinstance(value, ValueError):
        return str(value)
    if type(value) is not np.ndarray and np.ma.is_masked(value):
        return "has masked entries; fill them or leave them out"
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return "must hold numbers"
    kind = array.dtype
    if kind.kind not in "biuf":
        return f"must hold numbers, not {kind}"
    if kind.kind == "f" and kind.itemsize not in (4, 8):
        return array.astype(np.float32 if kind.itemsize < 4 else np.float64, order="C")
    if kind.isnative and array.flags.c_contiguous and array.flags.aligned:
        return array
    return array.astype(kind.newbyteorder("="), order="C")


def columns_of(entry: Any) -> Iterable[tuple[Any, Any]] | None:
    """Of a mapping, a DataFrame, or records of NumPy, Awkward or Arrow; None for an image."""
    if isinstance(entry, Table):
        return (
            entry.items() if entry.offsets is None else [*entry.items(), ("offsets", entry.offsets)]
        )
    if library_of(entry) or (type(entry) is dict and any(map(library_of, entry.values()))):
        from ._trees import plain_columns

        return plain_columns(entry) or None
    if fields := getattr(entry.dtype, "names", None) if hasattr(entry, "dtype") else None:
        return [(name, entry[name]) for name in fields]
    if not hasattr(entry, "keys") or getattr(entry, "ndim", 2) == 1:
        return None
    # A DataFrame may have the event in its index.
    levels = getattr(getattr(entry, "index", None), "names", ())
    levels = [name for name in levels if isinstance(name, str) and name not in entry]
    if levels and _native.event_and_run(levels, "the index")[0]:
        entry = entry.reset_index(levels)
    return [(name, entry[name]) for name in entry.keys()]  # noqa: SIM118


def flattened(data: Any, entries: Iterable[str]) -> dict[str, Any]:
    """The arrays of these tables and images, under names such as "spacepoints/x"."""
    if not hasattr(data, "keys"):
        raise ValueError(
            f"the input must be a mapping of tables and images, not {type(data).__name__}"
        )
    arrays = {}
    for name in entries:
        if name in data:
            columns = columns_of(entry := data[name])
            arrays.update(
                {name: entry} if columns is None else {f"{name}/{c}": v for c, v in columns}
            )
    return arrays


def lend(arrays: dict[str, Any], texts: Collection[str]) -> type | None:
    """Puts each array in the form that the binding takes. Returns the type of one on a GPU."""
    first = last = None
    for name, value in arrays.items():
        # On a GPU this loop is a good part of a short call, so the usual case comes first.
        # One wait for a framework's current stream covers its other arrays too.
        if type(value) is last and value.__dlpack_device__()[0] not in HOST_DEVICES:
            arrays[name] = value.__dlpack__(stream=NO_WAIT)
        elif name in texts:
            arrays[name] = [
                text.decode() if isinstance(text, bytes) else str(text) for text in value
            ]
        elif type(value) is np.ndarray:
            arrays[name] = on_host(value)
        elif not is_on_gpu(value):
            arrays[name] = on_host(value), stated_unit(value)
        elif device().is_gpu:
            arrays[name] = value.__dlpack__(stream=device().stream)
            last = type(value)
            first = first or last
        else:
            arrays[name] = f"is on a GPU, but this dekko was built for {device().backend}"
    return first
