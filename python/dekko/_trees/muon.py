"""Muon points as ACTS writes them, and their buckets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .tree import Indices

MM_IN_NS = 299.792458
STATION_BITS = 0x3F1F  # Of a muon_id: station, side and sector.
TECHNOLOGY_BITS = 0xE0


def cosine(degrees: NDArray[Any]) -> NDArray[np.float64]:
    """Exactly 0 at right angles."""
    angle = degrees.astype(np.float64)
    return np.where(np.mod(angle, 180) == 90, 0.0, np.cos(np.radians(angle)))


def complete_points(columns: dict[str, NDArray[Any]], branches: Mapping[str, str]) -> None:
    for vector in ("direction", "to_next"):
        if f"{vector}_theta" in columns and f"{vector}_phi" in columns:
            theta, phi = (columns.pop(f"{vector}_{a}").astype(np.float64) for a in ("theta", "phi"))
            across = cosine(theta - 90)
            columns[f"{vector}_x"] = across * cosine(phi)
            columns[f"{vector}_y"] = across * cosine(phi - 90)
            columns[f"{vector}_z"] = cosine(theta)
    columns.setdefault("variance_time", np.zeros(len(columns["muon_id"])))
    if not branches["variance_phi"].endswith("covLoc0"):
        return
    for name, power in (("time", 1), ("variance_time", 2)):
        if name in columns:
            columns[name] = columns[name].astype(np.float64) / MM_IN_NS**power
    # ACTS's own digitiser exchanges a straw's variances. The radius is always the better known.
    along, radial = columns["variance_phi"], columns["variance_eta"]
    is_straw = columns["muon_id"].astype(np.int64) & TECHNOLOGY_BITS == 0
    exchanged = is_straw & (along > 0) & (radial > along)
    columns["variance_phi"] = np.where(exchanged, radial, along)
    columns["variance_eta"] = np.where(exchanged, along, radial)


def buckets_of(bucket: NDArray[Any], muon_id: NDArray[Any], offsets: Indices) -> dict[str, Indices]:
    """One starts with each new event, number, station, side or sector."""
    station = muon_id.astype(np.int64) & STATION_BITS
    starts = np.ones(len(bucket) + 1, bool)
    starts[1:-1] = (bucket[1:] != bucket[:-1]) | (station[1:] != station[:-1])
    starts[offsets] = True
    edges = np.flatnonzero(starts)
    firsts = edges.searchsorted(offsets)
    before = np.repeat(offsets[:-1], np.diff(firsts))
    return {"start": edges[:-1] - before, "end": edges[1:] - before, "offsets": firsts}
