"""From an output and its input to a picture in a file."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from matplotlib.figure import Figure

from .. import load, read_frames
from .._files import StoredFrames, holds_frames, stored
from .._runs import Runner, files_in
from .._tables import Data
from . import clusters, frame, seeds, segments, spots, transfer_curve
from ._sensor import draw_frame

# What a run's input must be read with again.
READING = "tree hits column energy-unit length-unit first-event geometry energy-dataset extra-sigma"


def input_of(
    path: Path, subcommand: str, inputs: Sequence[Path], events: int | None
) -> Data | None:
    """The first `events` of those that the output has results of."""
    recorded = stored(path).options()
    if not inputs or "part" in recorded:
        return None
    options: dict[str, Any] = {name: recorded[name] for name in READING.split() if name in recorded}
    return Runner(subcommand, options | {"events": events or recorded.get("events")}).read(inputs)


def diffraction(result: Data, images: Path, index: int | None) -> Figure:
    if index is None:
        begins = np.sort(result["reflections"]["frame_begin"])
        index = int(begins[len(begins) // 2]) if len(begins) else 0
    counts = read_frames(images, index, 1)
    # An unsigned detector sets all bits in its gaps.
    gaps = counts[0] == (np.iinfo(counts.dtype).max if counts.dtype.kind == "u" else -1)
    return spots(result, {"images": counts, "mask": gaps, "detector": {"first_frame": [index]}})


def stored_frame(path: Path, index: int) -> Figure:
    image = StoredFrames(path).fetch("photo", (index, 1))
    if np.any(image % 1):
        raise ValueError(f"{path}: is not the output of an algorithm")
    return draw_frame(image[0], index, "value")


def picture_of(
    path: Path, source: Path | Sequence[Path] | None, index: int | None = None
) -> Figure:
    inputs = [Path(file) for file in files_in(source)]
    event = index or 0
    if holds_frames(path):
        return stored_frame(path, event)
    result = load(path)
    if "ptc" in result and index is None:
        return transfer_curve(result)
    if "flags" in result:
        with h5py.File(path) as file:
            return frame(file, event)
    if "reflections" in result:
        return diffraction(result, inputs[0], index) if inputs else spots(result)
    for table, subcommand, draw in (
        ("seeds", "seed", seeds),
        ("clusters", "cluster", clusters),
        ("segments", "segments", segments),
    ):
        if table not in result:
            continue
        result[table].event(event)  # Raises IndexError before the input is read.
        # The efficiency counts all events.
        events = None if "quality" in result else event % (len(result[table].offsets) - 1) + 1
        data = input_of(path, subcommand, inputs, events)
        own = result if "space_points" in result else None
        return draw(result, own if data is None else data, event if events is None else events - 1)
    raise ValueError(f"{path}: is not the output of an algorithm")


def check_name(picture: Path, others: Sequence[Path]) -> None:
    if picture.suffix.lower() not in ("", ".png", ".pdf", ".svg"):
        raise ValueError(f"{picture}: a picture must end in .png, .pdf or .svg")
    if not os.access(picture.parent, os.W_OK):
        raise ValueError(f"{picture}: cannot be written")
    if picture.resolve() in [other.resolve() for other in others]:
        raise ValueError(f"{picture}: the picture would replace an input or the output")


def save(figure: Figure, picture: Path) -> None:
    with tempfile.TemporaryDirectory(dir=picture.parent) as folder:
        whole = Path(folder, picture.name)
        figure.savefig(whole, format=whole.suffix[1:] or "png")
        os.replace(whole, picture)
