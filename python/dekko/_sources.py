"""Readers and simulators. Each gives what its algorithm takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from numpy.typing import NDArray

from ._options import with_options
from ._steps import Step
from ._tables import Data, File, as_data, flattened

if TYPE_CHECKING:
    from . import options as o


def produce(step: str, options: Mapping[str, Any], path: File = "") -> Data:
    return Step(step, options).set_up(path=path).run()


@with_options("read_seeding")
def read_seeding(path: File, **options: Unpack[o.ReadSeeding]) -> Data:
    """Space points from HDF5 or CSV files, with truth and event numbers if there are any."""
    return produce("read_seeding", options, path)


@with_options("read_topo")
def read_topo(path: File, **options: Unpack[o.ReadTopo]) -> Data:
    """A calorimeter's cells and its geometry."""
    return produce("read_topo", options, path)


@with_options("read_sensor")
def read_sensor(path: File, **options: Unpack[o.ReadSensor]) -> Data:
    """Mean electrons and maps from HDF5, NPY, TIFF or FITS, or a camera's codes."""
    return produce("read_sensor", options, path)


def read_frames(path: File, first: int = 0, count: int | None = None) -> NDArray[Any]:
    """Diffraction frames from NXmx or a plain stack, as [frame, row, column]. Needs no plugin."""
    images: NDArray[Any] = produce("read_frames", {"first": first, "count": count}, path)["images"]
    return images


@with_options("read_bragg")
def read_bragg(path: File, **options: Unpack[o.ReadBragg]) -> Data:
    """All frames of a scan or a file, their mask and detector, and the reflections on them."""
    found = produce("read_bragg", options, path)
    arrays = {"mask": found["mask"]} if "mask" in found else {}
    for group in ["reflections", "setups", "detector"]:
        arrays |= flattened(group, found[group])
    frames = arrays.pop("detector/frames")
    return as_data(
        arrays | {"images": read_frames(path, arrays["detector/first_frame"][0], frames[0])}
    )


@with_options("read_muon")
def read_muon(path: File, **options: Unpack[o.ReadMuon]) -> Data:
    """Muon space points and their buckets, from HDF5 or ACTS's CSV files."""
    return produce("read_muon", options, path)


@with_options("simulate_seeding")
def simulate_seeding(**options: Unpack[o.SimulateSeeding]) -> Data:
    """Collisions in a pixel detector, with their particles."""
    return produce("simulate_seeding", options)


@with_options("simulate_topo")
def simulate_topo(**options: Unpack[o.SimulateTopo]) -> Data:
    """Showers, pile-up and noise in a calorimeter, with its geometry and the truth."""
    return produce("simulate_topo", options)


@with_options("simulate_sensor")
def simulate_sensor(**options: Unpack[o.SimulateSensor]) -> Data:
    """A scene of mean electrons, or an exposure series."""
    return produce("simulate_sensor", options)


@with_options("simulate_bragg")
def simulate_bragg(**options: Unpack[o.SimulateBragg]) -> Data:
    """A sweep or stills from a protein crystal, with predictions and the truth."""
    return produce("simulate_bragg", options)


@with_options("simulate_muon")
def simulate_muon(**options: Unpack[o.SimulateMuon]) -> Data:
    """Muons in chambers of drift tubes and strips, with the truth."""
    return produce("simulate_muon", options)
