"""Where dekko runs."""

from __future__ import annotations

import functools
from typing import NamedTuple

from . import _native


class Device(NamedTuple):
    """Where dekko runs. `stream` is its stream, as DLPack numbers them, and `number` its GPU's."""

    backend: str
    name: str
    threads: int
    is_gpu: bool
    stream: int
    number: int


@functools.cache
def device() -> Device:
    """Starts Kokkos, if nothing has yet."""
    return Device(*_native.device())


def select_gpu(number: int) -> None:
    """Chooses the GPU of all later calls, and makes it this thread's current one. Without this, the
    first call takes the GPU that is current then, as torch or CuPy have set it."""
    _native.select_gpu(number)
