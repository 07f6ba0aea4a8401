"""Calls into the library."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import is_on_gpu, on_host
from ._options import scalars
from ._tables import Data, File, flattened

# Their entries are images, whose type is free.
IMAGES = {"photo", "dark", "response", "offset", "extra", "images", "mask"}
TEXTS = {"geometry/samplings/name", "geometry/samplings/calorimeter"}
NO_WAIT = -1


class Device(NamedTuple):
    """Where dekko runs. `stream` is its stream, as DLPack numbers them."""

    backend: str
    name: str
    threads: int
    is_gpu: bool
    stream: int


@functools.cache
def device() -> Device:
    """Starts Kokkos, if nothing has yet."""
    return Device(*_native.device())


class Step:
    """An algorithm, a reader or a simulator, with its options set."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self._native = _native.Step(name)
        for key, value in options.items():
            if value is not None:
                self._native.set(key, scalars(key, value))
        self._types = {key: np.dtype(text) for key, text in self._native.schema().items()}

    def set_up(
        self, data: Mapping[str, Any] | None = None, groups: Iterable[str] = (), path: File = ""
    ) -> Step:
        self._native.set_up(self._arrays(data or {}, groups)[0], path)
        return self

    def run(self, data: Mapping[str, Any] | None = None, groups: Iterable[str] = ()) -> Data:
        """The results stay on a GPU if any input was there, and then are of that one's kind."""
        arrays, kind = self._arrays(data or {}, groups)
        outcome = self._native.run(arrays)

        def fetch(name: str) -> Any:
            array = outcome.get(name, kind is not None)
            if kind is None or isinstance(array, np.ndarray):
                return array
            return sys.modules[kind.__module__.partition(".")[0]].from_dlpack(array)

        return Data(outcome.names, fetch)

    def _arrays(
        self, data: Mapping[str, Any], groups: Iterable[str]
    ) -> tuple[dict[str, Any], type | None]:
        if not hasattr(data, "keys"):
            raise ValueError(
                f"the input must be a mapping of tables and images, not {type(data).__name__}"
            )
        arrays: dict[str, Any] = {}
        kinds: list[type] = []
        for group in groups:
            if group not in data:
                continue
            entry = data[group]
            named = flattened(group, entry) if hasattr(entry, "keys") else {group: entry}
            for name, value in named.items():
                wanted = self._types.get(name)
                if name in TEXTS:
                    arrays[name] = [
                        text.decode() if isinstance(text, bytes) else str(text) for text in value
                    ]
                elif wanted is None and group not in IMAGES:
                    continue
                elif type(value) is np.ndarray or not is_on_gpu(value):
                    arrays[name] = on_host(name, value, wanted)
                elif not device().is_gpu:
                    raise ValueError(
                        f"/{name}: is on a GPU, but this dekko was built for {device().backend}"
                    )
                else:
                    # One wait for each framework's current stream covers all its arrays.
                    stream = NO_WAIT if type(value) in kinds else device().stream
                    arrays[name] = value.__dlpack__(stream=stream)
                    kinds.append(type(value))
        return arrays, kinds[0] if kinds else None
