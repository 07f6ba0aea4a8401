"""Times and strips of space points, as ACTS and ATLAS write them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .muon import MM_IN_NS

TIMES = ("t", "variance_t")
VECTORS = ("strip_center", "outer_strip", "inner_strip", "strip_separation")
STRIPS = tuple(f"{vector}_{axis}" for vector in VECTORS for axis in "xyz")
# ATLAS's ITk dump has a list of three for each vector, and a strip is a direction and a length.
DUMPED_STRIPS = {
    "strip_center": "topstripcenterposition",
    "outer_strip": "topstripdirection",
    "inner_strip": "bottomstripdirection",
    "strip_separation": "stripcenterdistance",
    "outer_strip_length": "hltopstrip",
    "inner_strip_length": "hlbotstrip",
}


def choose_columns(
    branches: dict[str, str], options: Mapping[str, Any], takes_all: bool, place: str
) -> None:
    """Leaves the times and strips that are needed or, with `takes_all`, that are complete."""
    needs_times = options["doublet-time-sigmas"] or options["triplet-time-chi2"]
    needs_strips = options["strips"][0]
    strips = DUMPED_STRIPS if "outer_strip" in branches else STRIPS
    unread = {*TIMES, *STRIPS, *DUMPED_STRIPS}
    for required, optional, is_needed in [(["t"], TIMES, needs_times), (strips, (), needs_strips)]:
        missing = [name for name in required if name not in branches]
        if missing and is_needed:
            name = missing[0]
            raise ValueError(f"{place}: has no branch for {name}; set column {name}=BRANCH")
        if is_needed or (takes_all and not missing):
            unread -= {*required, *optional}
    for name in unread:
        branches.pop(name, None)


def complete_points(
    columns: dict[str, NDArray[Any]], branches: Mapping[str, str], time_has_unit: bool
) -> None:
    # ACTS's tree has times as lengths.
    of_acts = [branches.get(n) for n in ("id", "variance_r", "t")] == [
        "measurement_id",
        "var_r",
        "t",
    ]
    if of_acts and not time_has_unit:
        for power, name in enumerate(TIMES, 1):
            if name in columns:
                columns[name] = columns[name].astype(np.float64) / MM_IN_NS**power
    if "outer_strip" not in columns:
        return
    for vector in VECTORS:
        values = columns.pop(vector).T * columns.pop(f"{vector}_length", np.float32(1))
        if "id_2" in columns:
            values = np.where(columns["id_2"] < 0, 0, values)  # A pixel.
        columns |= {
            f"{vector}_{a}": np.ascontiguousarray(v) for a, v in zip("xyz", values, strict=True)
        }
