"""The five algorithms: an object that keeps its workspace between calls, and a one-call form."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from . import _sources
from ._arrays import copy_of, whole_numbers
from ._events import run_by_event
from ._options import READERS, described, with_options
from ._steps import Frames, Step
from ._tables import Data, File, flattened

if TYPE_CHECKING:
    from . import options as o

Input = Mapping[str, Any]


class Algorithm:
    """Pickles as its options and what it was set up with. The workspace stays behind."""

    _step: Step
    _fixed: tuple[Input, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._step.options_from_here()), self._fixed

    def _set_up(self, step: Step, data: Input, groups: Sequence[str]) -> None:
        self._step = step.set_up(data, groups)
        self._fixed = (step.copy_of_input(data, groups),)


@with_options("seed")
class SeedFinder(Algorithm):
    """Finds triplet track seeds.

    A call takes "spacepoints" and gives "seeds" and "events". With "particles" it adds "quality".
    """

    def __init__(self, **options: Unpack[o.Seed]) -> None:
        self._step = Step("seed", options).set_up()

    def __call__(self, data: Input) -> Data:
        groups = ("spacepoints", "particles")
        found = run_by_event(self._step, data, groups)
        self._step.warn_of_near_names("", data, groups)
        return found


@with_options("cluster")
class Clusterer(Algorithm):
    """Grows and splits topological clusters in the calorimeter that `geometry`'s tables describe.

    A call takes "cells" and gives "clusters", "members" and "cluster_samplings".
    """

    def __init__(self, geometry: Input, /, **options: Unpack[o.Cluster]) -> None:
        parts = ("samplings", "cells", "neighbours", "noise", "grid", "front")
        groups = [f"geometry/{part}" for part in parts]
        self._set_up(Step("cluster", options), geometry, groups)
        self._step.warn_of_near_names("", geometry, groups)
        self._checked_columns: list[Any] = []

    def __call__(self, data: Input) -> Data:
        return run_by_event(self._step, data, ("cells",), self._run)

    def _run(self, data: Input, groups: Sequence[str]) -> Data:
        cells = data["cells"] if hasattr(data, "keys") and "cells" in data else None
        if cells is None or not hasattr(cells, "keys") or self._checked_columns == [*cells.keys()]:
            return self._step.run(data, groups)
        # A column of another name may be what tells the cells apart.
        names = self._step.unread_columns("cells", cells)
        unread = {name: whole_numbers(cells[name]) for name in names}
        found = self._step.run({"cells": cells, "unread": unread}, ("cells", "unread"))
        if len(cells["energy"]) > 0:
            self._checked_columns = [*cells.keys()]
        return found


@with_options("sensor")
class Sensor(Algorithm):
    """Turns mean electrons into noisy raw frames.

    A call takes the images "photo" and perhaps "dark", "response", "offset" and a mapping "extra",
    which broadcast as NumPy's do. It gives "codes" or "counts", "flags" and the table "frames".
    Each call goes on to the next frames, and so has noise of its own, unless it names its
    `first_frame`. The result's `options` hold the seed and the black level in force.
    """

    def __init__(self, **options: Unpack[o.Sensor]) -> None:
        self._step = Step("sensor", options).set_up()

    def __call__(self, data: Input, *, first_frame: int | None = None) -> Frames:
        if first_frame is not None:
            first_frame = operator.index(first_frame)
        groups = ("photo", "dark", "response", "offset", "extra")
        return self._step.expose(data, groups, first_frame)


@with_options("integrate")
class Integrator(Algorithm):
    """Integrates Bragg spots on the detector of `detector`'s "images", "mask" and "detector".

    A call takes "images", "reflections" and "setups". It gives "reflections" with their
    intensities, "rocking" and "profiles".
    """

    def __init__(self, detector: Input, /, **options: Unpack[o.Integrate]) -> None:
        groups = ("images", "mask", "detector")
        step = Step("integrate", options)
        if hasattr(detector, "keys") and "images" in detector:
            step.warn_of_near_names("", detector, groups)
            # Of the images, only the size of a frame is needed.
            blank = np.zeros(np.shape(detector["images"])[-2:], np.uint8)
            detector = {"images": blank} | {g: detector[g] for g in groups[1:] if g in detector}
        self._set_up(step, detector, groups)

    def __call__(self, data: Input) -> Data:
        found = self._step.run(data, ("images", "reflections", "setups"))
        given = flattened("reflections", data["reflections"])
        predicted = {name: copy_of(values) for name, values in given.items()}

        def names() -> list[str]:
            for group in found:
                predicted.update(flattened(group, found[group]))
            return list(predicted)

        return Data(names, predicted.__getitem__)


@with_options("segments")
class SegmentFinder(Algorithm):
    """Finds and fits straight muon segments.

    A call takes "space_points" and "buckets", and gives "segments" and "segment_hits".
    """

    def __init__(self, **options: Unpack[o.Segments]) -> None:
        self._step = Step("segments", options).set_up()

    def __call__(self, data: Input) -> Data:
        return run_by_event(self._step, data, ("space_points", "buckets"))


def opened(
    algorithm: str, source: Input | File, options: Mapping[str, Any]
) -> tuple[Input, dict[str, Any]]:
    """Reads a file with the reader's options. Returns the input and the algorithm's options."""
    if not isinstance(source, (str, os.PathLike)):
        return source, dict(options)
    for_reader, own = described(READERS[algorithm]), described(algorithm)
    rest = {key: value for key, value in options.items() if key in own or key not in for_reader}
    Step(algorithm, rest)  # Refuses a misspelt option before a long read.
    read: Callable[..., Data] = getattr(_sources, READERS[algorithm])
    return read(source, **{key: value for key, value in options.items() if key in for_reader}), rest


@with_options("read_seeding")
def seed(source: Input | File, /, **options: Unpack[o.SeedFile]) -> Data:
    """Runs a `SeedFinder` once, on tables or a file."""
    data, own = opened("seed", source, options)
    return SeedFinder(**own)(data)


@with_options("read_topo", "cluster")
def cluster(source: Input | File, /, **options: Unpack[o.ClusterFile]) -> Data:
    """Runs a `Clusterer` once, on tables or a file."""
    data, own = opened("cluster", source, options)
    return Clusterer(data, **own)(data)


@with_options("sensor")
def sensor(source: Input | File, /, **options: Unpack[o.SensorFile]) -> Frames:
    """Runs a `Sensor` once, on images or a file."""
    data, own = opened("sensor", source, options)
    return Sensor(**own)(data)


def characterise(data: Input) -> Data:
    """EMVA 1288: from a camera's "codes" and their "exposures" to the tables "ptc" and "emva".

    A result that the series cannot give is NaN, and then the list "emva_reasons" says why.
    """
    return Step("characterise", {}).run(data, ("codes", "exposures"))


@with_options("read_bragg", "integrate")
def integrate(source: Input | File, /, **options: Unpack[o.IntegrateFile]) -> Data:
    """Runs an `Integrator` once, on frames in memory or all those of a file."""
    data, own = opened("integrate", source, options)
    return Integrator(data, **own)(data)


@with_options("read_muon")
def segments(source: Input | File, /, **options: Unpack[o.SegmentsFile]) -> Data:
    """Runs a `SegmentFinder` once, on tables or a file."""
    data, own = opened("segments", source, options)
    return SegmentFinder(**own)(data)
