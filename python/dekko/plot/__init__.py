"""A picture of each algorithm's result. `python -m dekko.plot --help` draws them from files.

Each function takes a result and its input, as NumPy arrays, and returns a matplotlib Figure.
"""

from ._bragg import spots
from ._data_sheet import data_sheet
from ._muon import segments
from ._seeding import seeds
from ._sensor import frame, transfer_curve
from ._topo import clusters

__all__ = ["clusters", "data_sheet", "frame", "seeds", "segments", "spots", "transfer_curve"]
