"""Draws the result that a dekko subcommand wrote."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from matplotlib.figure import Figure

from .. import load, read_frames, read_muon, read_seeding, read_topo
from .._tables import Data
from . import clusters, frame, seeds, segments, spots, transfer_curve


def recorded(path: Path, *names: str) -> dict[str, Any]:
    """Options of the run that its input's reader needs."""
    with h5py.File(path) as file:
        return {name.replace("-", "_"): file.attrs[name] for name in names if name in file.attrs}


def diffraction(result: Data, images: Path, index: int | None) -> Figure:
    if index is None:
        begins = np.sort(result["reflections"]["frame_begin"])
        index = int(begins[len(begins) // 2]) if len(begins) else 0
    counts = read_frames(images, index, 1)
    # An unsigned detector sets all bits in its gaps.
    gaps = counts[0] == (np.iinfo(counts.dtype).max if counts.dtype.kind == "u" else -1)
    return spots(result, {"images": counts, "mask": gaps, "detector": {"first_frame": [index]}})


def picture_of(path: Path, source: Path | None, index: int | None) -> Figure:
    result = load(path)
    event = index or 0
    if "ptc" in result and index is None:
        return transfer_curve(result)
    if "flags" in result:
        with h5py.File(path) as file:
            return frame(file, event)
    if "seeds" in result:
        return seeds(result, read_seeding(source) if source else None, event)
    if "clusters" in result:
        options = recorded(path, "geometry", "energy-dataset")
        return clusters(result, read_topo(source, **options) if source else None, event)
    if "reflections" in result:
        return diffraction(result, source, index) if source else spots(result)
    if "segments" in result:
        own = result if "space_points" in result else None
        return segments(
            result, read_muon(source, **recorded(path, "extra-sigma")) if source else own, event
        )
    raise ValueError(f"{path}: is not the output of an algorithm")


def main() -> int:
    parser = argparse.ArgumentParser("python -m dekko.plot", description=__doc__)
    parser.add_argument("result", type=Path, metavar="OUT.h5")
    parser.add_argument("--input", type=Path, help="the run's input, to draw the result over it")
    parser.add_argument("--event", "--frame", type=int, metavar="N", help="which to show, from 0")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a PNG, PDF or SVG file")
    arguments = parser.parse_args()
    try:
        figure = picture_of(arguments.result, arguments.input, arguments.event)
        with tempfile.TemporaryDirectory(dir=arguments.output.parent) as folder:
            whole = Path(folder, arguments.output.name)
            figure.savefig(whole, format=whole.suffix[1:] or "png")
            os.replace(whole, arguments.output)
    except (ValueError, IndexError, OSError) as error:
        print(f"dekko.plot: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
