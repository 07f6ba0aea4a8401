"""A user's arrays in the form that the library reads: as they are, or converted without loss."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# In DLPack's numbers: ordinary memory, and memory that is page-locked for CUDA or HIP.
HOST_DEVICES = (1, 3, 11)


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


def usual_type(name: str, array: NDArray[Any]) -> np.dtype[Any]:
    """For an image, which may have one of several."""
    kind, size = array.dtype.kind, array.dtype.itemsize
    if name == "images":
        if kind == "f":
            raise ValueError("/images: pixels must be integers, not floats")
        return np.dtype(f"{'i' if kind == 'i' else 'u'}{min(size, 4)}")
    return np.dtype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def on_host(name: str, value: Any, wanted: np.dtype[Any] | None) -> NDArray[Any]:
    """Reals are rounded to `wanted`, and integers must fit it."""
    if np.ma.is_masked(value):
        raise ValueError(f"/{name}: has masked entries; fill them or leave them out")
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"/{name}: must hold numbers, not {array.dtype}")
    if name == "mask":
        return np.ascontiguousarray(array != 0).view(np.uint8)
    wanted = usual_type(name, array) if wanted is None else wanted
    with np.errstate(all="ignore"):
        converted: NDArray[Any] = np.require(array, wanted, ["C", "A"])
        if wanted.kind == "f" or np.can_cast(array.dtype, wanted):
            return converted
        # An id keeps its bits, and a float must be small enough to have lost none.
        if array.dtype.kind in "iu" and array.dtype.itemsize == wanted.itemsize == 8:
            return converted
        lost = (converted != array) | ((converted < 0) != (array < 0))
        if array.dtype.kind == "f":
            lost |= np.abs(array) > 2.0 ** (np.finfo(array.dtype).nmant + 1)
    if lost.any():
        row = int(np.argmax(lost))
        raise ValueError(f"/{name}, row {row}: {array.flat[row]} is not an exact {wanted}")
    return converted


def whole_numbers(value: Any) -> NDArray[np.int64]:
    """A column as integers, or nothing if it holds anything else."""
    try:
        return on_host("", value.tolist() if is_on_gpu(value) else value, np.dtype(np.int64))
    except (TypeError, ValueError):
        return np.empty(0, np.int64)
