"""Detector kernels on Kokkos: track seeds, calorimeter clusters, sensor frames, Bragg intensities
and muon segments.

Every algorithm takes and returns a mapping that is laid out as its HDF5 files are::

    result = dekko.seed(dekko.simulate_seeding(pile_up=50), min_pt=0.5)
    pandas.DataFrame(result["seeds"])
"""

from . import _native
from ._algorithms import (
    Clusterer,
    Integrator,
    SeedFinder,
    SegmentFinder,
    Sensor,
    characterise,
    cluster,
    integrate,
    seed,
    segments,
    sensor,
)
from ._device import Device, device, select_gpu
from ._files import load
from ._options import read_options
from ._sources import (
    read_bragg,
    read_frames,
    read_muon,
    read_seeding,
    read_sensor,
    read_topo,
    simulate_bragg,
    simulate_muon,
    simulate_seeding,
    simulate_sensor,
    simulate_topo,
)
from ._tables import Data, Frames, Table

__version__ = _native.version

__all__ = [
    "Clusterer",
    "Data",
    "Device",
    "Frames",
    "Integrator",
    "SeedFinder",
    "SegmentFinder",
    "Sensor",
    "Table",
    "characterise",
    "cluster",
    "device",
    "integrate",
    "load",
    "read_bragg",
    "read_frames",
    "read_muon",
    "read_options",
    "read_seeding",
    "read_sensor",
    "read_topo",
    "seed",
    "segments",
    "select_gpu",
    "sensor",
    "simulate_bragg",
    "simulate_muon",
    "simulate_seeding",
    "simulate_sensor",
    "simulate_topo",
]
