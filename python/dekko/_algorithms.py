"""The five algorithms: an object that keeps its workspace between calls, and a one-call form.

A source is a mapping of tables and images, a file, a list of files, or an iterable of such
mappings. Events may also be an Awkward Array, an Arrow table or a tree that uproot has opened.
With an `output`, the results go to that file batch by batch, and what is returned
reads from it when it is used.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from ._options import with_options
from ._runs import Input, Runner, Source
from ._tables import Data, File, Frames

if TYPE_CHECKING:
    from . import options as o

Scene = Source | NDArray[Any]


class Algorithm:
    """Pickles as its options and what it was set up with. The workspace stays behind."""

    _runner: Runner
    _fixed: tuple[Input, ...] = ()

    def __call__(self, source: Source, *, output: File | None = None) -> Data:
        return self._runner.run(source, output)[0]

    def stream(self, batches: Iterable[Input], *, output: File | None = None) -> Iterator[Data]:
        """Yields the results of each batch. An `output` gets them all, and is whole at the end."""
        return self._runner.stream(batches, output)

    def _options_from_here(self) -> dict[str, Any]:
        return dict(self._runner.options)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._options_from_here()), self._fixed


@with_options("seed")
class SeedFinder(Algorithm):
    """Finds triplet track seeds.

    A call takes "spacepoints" and gives "seeds" and "events". With "particles" it adds "quality",
    and with the option explain the sentence "explain".
    """

    def __init__(self, **options: Unpack[o.Seed]) -> None:
        self._runner = Runner("seed", options)
        self._runner.set_up()


@with_options("cluster")
class Clusterer(Algorithm):
    """Grows and splits topological clusters in the calorimeter that `geometry`'s tables describe.

    A call takes "cells" and gives "clusters", "members" and "cluster_samplings". Without a
    geometry, each call makes one from the positions of its own cells.
    """

    def __init__(self, geometry: Input | None = None, /, **options: Unpack[o.Cluster]) -> None:
        self._runner = Runner("cluster", options)
        self._fixed = (self._runner.set_up(geometry),)


@with_options("sensor")
class Sensor(Algorithm):
    """Turns mean electrons into noisy raw frames.

    A call takes the images "photo" and perhaps "dark", the maps "response", "offset", "read_noise",
    "gain" and "black", and a mapping "extra", which broadcast as NumPy's do. A bare array is
    "photo", whose leading axes all count as frames.
    It gives "codes" or "counts", "flags" and the table "frames".
    Each call goes on to the next frames, and so has noise of its own, unless it names its
    `first_frame`. The result's `options` hold the seed and the black level in force.
    """

    def __init__(self, **options: Unpack[o.Sensor]) -> None:
        self._runner = Runner("sensor", options)
        self._runner.set_up()

    def __call__(
        self, source: Scene, *, output: File | None = None, first_frame: int | None = None
    ) -> Frames:
        changes = {} if first_frame is None else {"first-frame": operator.index(first_frame)}
        return expose(self._runner, source, output, changes)

    def _options_from_here(self) -> dict[str, Any]:
        state = {name: self._runner.option(name) for name in ("seed", "first_frame")}
        return {**self._runner.options, **state}


def as_scene(source: Any) -> tuple[Any, tuple[int, ...] | None]:
    """A bare array is "photo". Returns its shape too, if that is not [frame, row, column]."""
    is_bare = not hasattr(source, "keys") and hasattr(source, "shape")
    scene = {"photo": source} if is_bare else source
    if not isinstance(scene, dict) or len(shape := getattr(scene.get("photo"), "shape", ())) < 4:
        return scene, None
    stacks = {}
    for name in "photo", "dark":
        if len(own := getattr(scene.get(name), "shape", ())) < 3 or math.prod(own[:-2]) == 1:
            continue
        if own[:-2] != shape[:-2]:
            raise ValueError(
                f"/{name} has the leading axes {own[:-2]}, but /photo has {shape[:-2]}"
            )
        stacks[name] = scene[name].reshape(-1, *own[-2:])
    return {**scene, "photo": scene["photo"].reshape(-1, *shape[-2:]), **stacks}, tuple(shape)


def expose(runner: Runner, source: Scene, output: File | None, changes: dict[str, int]) -> Frames:
    scene, shape = as_scene(source)
    data, outcome = runner.run(scene, output, changes)
    if shape is not None and output is None:
        for name in {"codes", "counts", "flags"} & data.keys():
            if len(data[name]) == math.prod(shape[:-2]):
                data = data.with_entry(name, data[name].reshape(*shape[:-2], *data[name].shape[1:]))
    given = runner.options
    return Frames.of(
        data, lambda: {**given, **{k.replace("-", "_"): v for k, v in outcome.chosen().items()}}
    )


@with_options("integrate")
class Integrator(Algorithm):
    """Integrates Bragg spots on the detector of `detector`'s "images", "mask" and "detector".

    A call takes "images", and "reflections" and "setups" unless an option names a geometry file.
    It gives "reflections" with their intensities, "rocking" and "profiles".
    """

    def __init__(self, detector: Input, /, **options: Unpack[o.Integrate]) -> None:
        self._runner = Runner("integrate", options)
        if hasattr(detector, "keys") and "images" in detector:
            # Of the images, only the size of a frame is needed.
            blank = np.zeros(np.shape(detector["images"])[-2:], np.uint8)
            detector = {
                name: detector[name] if name in ("mask", "detector") else None for name in detector
            }
            detector = detector | {"images": blank}
        self._fixed = (self._runner.set_up(detector, also=["images"]),)


@with_options("segments")
class SegmentFinder(Algorithm):
    """Finds and fits straight muon segments.

    A call takes "space_points" and "buckets", and gives "segments" and "segment_hits".
    """

    def __init__(self, **options: Unpack[o.Segments]) -> None:
        self._runner = Runner("segments", options)
        self._runner.set_up()


@with_options("seed")
def seed(source: Source, /, *, output: File | None = None, **options: Unpack[o.Seed]) -> Data:
    """Runs a `SeedFinder` once, on tables, files or batches."""
    return Runner("seed", options).run(source, output)[0]


@with_options("cluster")
def cluster(source: Source, /, *, output: File | None = None, **options: Unpack[o.Cluster]) -> Data:
    """Runs a `Clusterer` once, on tables, files or batches, of which the first has any geometry."""
    return Runner("cluster", options).run(source, output)[0]


@with_options("sensor")
def sensor(source: Scene, /, *, output: File | None = None, **options: Unpack[o.Sensor]) -> Frames:
    """Runs a `Sensor` once, on images, files or batches."""
    return expose(Runner("sensor", options), source, output, {})


def characterise(data: Input | File, *, pattern: tuple[int, int] = (1, 1)) -> Data:
    """EMVA 1288: from a camera's "codes" and their "exposures" to the tables "ptc" and "emva".

    `data` may be a file, such as the standard's descriptor. `pattern` is the width and the height
    of a colour mosaic's cell, and "emva" has a row for each of its phases. A result that the series
    cannot give is NaN, and then the list "emva_reasons" says why.
    """
    if hasattr(data, "keys"):
        given: Any = data
        if "codes" not in given:
            raise ValueError("/codes: is missing")
        data = {name: given[name] for name in ("codes", "exposures") if name in given}
    return Runner("sensor", {"emva": True, "emva_pattern": pattern}).run(data)[0]


@with_options("integrate")
def integrate(
    source: Source, /, *, output: File | None = None, **options: Unpack[o.Integrate]
) -> Data:
    """Runs an `Integrator` once, on frames in memory, in files, or as they arrive.

    A file may also be a DIALS experiment list, which names its own frames.
    """
    return Runner("integrate", options).run(source, output)[0]


@with_options("segments")
def segments(
    source: Source, /, *, output: File | None = None, **options: Unpack[o.Segments]
) -> Data:
    """Runs a `SegmentFinder` once, on tables, files or batches."""
    return Runner("segments", options).run(source, output)[0]
