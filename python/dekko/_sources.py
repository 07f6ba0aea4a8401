"""Readers and simulators. Each gives what its algorithm takes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from numpy.typing import NDArray

from ._options import with_options
from ._runs import Input, Runner
from ._tables import Data, File

if TYPE_CHECKING:
    from . import options as o


def read_frames(path: File, first: int = 0, count: int | None = None) -> NDArray[Any]:
    """Diffraction frames from NXmx or a plain stack, as [frame, row, column]. Needs no plugin."""
    if count is not None and count < 1:
        raise ValueError(f"count must be at least 1, got {count}")
    images: NDArray[Any] = Runner("integrate", {}).read(path, (first, count or 0))["images"]
    return images


@with_options("seed")
def read_seeding(path: File, **options: Unpack[o.Seed]) -> Data:
    """Space points from HDF5, CSV, ROOT or Parquet, with any truth and event numbers."""
    return Runner("seed", options).read(path)


@with_options("cluster")
def read_topo(path: Input | File, **options: Unpack[o.Cluster]) -> Data:
    """A calorimeter's cells, and its geometry with what the options add to it."""
    return Runner("cluster", options).read(path)


@with_options("sensor")
def read_sensor(path: File, **options: Unpack[o.Sensor]) -> Data:
    """Mean electrons and maps from HDF5, NPY, NPZ, TIFF, PNG or FITS, or a camera's codes."""
    return Runner("sensor", options).read(path)


@with_options("integrate")
def read_bragg(path: File, **options: Unpack[o.Integrate]) -> Data:
    """All frames of a scan or a file, their mask and detector, and the reflections on them."""
    return Runner("integrate", options).read(path)


@with_options("segments")
def read_muon(path: File, **options: Unpack[o.Segments]) -> Data:
    """Muon space points and their buckets, from HDF5, ROOT, Parquet or ACTS's CSV files."""
    return Runner("segments", options).read(path)


@with_options("simulate seeding")
def simulate_seeding(*, output: File | None = None, **options: Unpack[o.SimulateSeeding]) -> Data:
    """Collisions in a pixel detector, with their particles."""
    return Runner("simulate seeding", options).run({}, output)[0]


@with_options("simulate topo")
def simulate_topo(*, output: File | None = None, **options: Unpack[o.SimulateTopo]) -> Data:
    """Showers, pile-up and noise in a calorimeter, with its geometry and the truth."""
    return Runner("simulate topo", options).run({}, output)[0]


@with_options("simulate sensor")
def simulate_sensor(*, output: File | None = None, **options: Unpack[o.SimulateSensor]) -> Data:
    """A scene of mean electrons, or an exposure series."""
    return Runner("simulate sensor", options).run({}, output)[0]


@with_options("simulate bragg")
def simulate_bragg(*, output: File | None = None, **options: Unpack[o.SimulateBragg]) -> Data:
    """A sweep or stills from a protein crystal, with predictions and the truth."""
    return Runner("simulate bragg", options).run({}, output)[0]


@with_options("simulate muon")
def simulate_muon(*, output: File | None = None, **options: Unpack[o.SimulateMuon]) -> Data:
    """Muons in chambers of drift tubes and strips, with the truth."""
    return Runner("simulate muon", options).run({}, output)[0]
