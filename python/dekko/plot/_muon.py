from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from .._runs import Runner
from ._style import BLUE, GREY, ORANGE, Source, canvas, rows_of

TUBE_RADIUS = 15
MOST_BUCKETS = 3
# The bits of `ambiguous` that concern the line in the y-z plane.
DOUBTFUL_LINE = 3


def segments(result: Source, data: Source | None = None, event: int = 0) -> Figure:
    """Drift circles with their segments, in a few buckets, and the quality of all fits."""
    found = rows_of(result, "segments", event)
    # Upright segments fill a tall panel best.
    upright = dict.fromkeys(found["bucket"][np.argsort(abs(abs(found["tan_beta"]) - 0.2))])
    buckets = list(upright)[: 0 if data is None else MOST_BUCKETS]
    names = "ABC"[: len(buckets)]
    title = f"{len(result['segments']['bucket']):,} muon segments"
    size = (4 + 3.4 * len(names), 6.8)
    figure, axes = canvas(f"{names}R;{names}Q", size, title, width_ratios=[1] * len(names) + [1.05])
    for name, bucket in zip(names, buckets, strict=True):
        assert data is not None
        draw_bucket(axes[name], result, data, event, int(bucket))
    if names:
        ring = {"marker": "o", "ls": "", "mfc": "none", "ms": 10}
        keys = [
            Line2D([], [], color=BLUE, label="hit on a segment", **ring),
            Line2D([], [], color=GREY, label="other hit", **ring),
            Line2D([], [], color=ORANGE, label="fitted segment"),
            Line2D([], [], color=ORANGE, ls="--", label="ambiguous"),
        ]
        figure.legend(handles=keys, ncols=4, loc="upper right", frameon=False)

    hits, fits = result["segment_hits"], result["segments"]
    straws = hits["side"] != 0
    residuals = hits["residual"][straws] if straws.any() else hits["residual"]
    axes["R"].hist(residuals, np.linspace(-0.6, 0.6, 61), color=BLUE)
    axes["R"].set(xlabel="residual [mm]", ylabel="drift circles" if straws.any() else "strips")
    axes["Q"].hist(fits["chi2"] / fits["ndf"], np.linspace(0, 5, 51), color=BLUE)
    axes["Q"].set(xlabel="χ² / ndf", ylabel="segments")
    return figure


def draw_bucket(panel: Any, result: Source, data: Source, event: int, bucket: int) -> None:
    data = Runner("segments", {}).read(data)
    found, points = rows_of(result, "segments", event), rows_of(data, "space_points", event)
    ranges = rows_of(data, "buckets", event)
    rows = np.arange(ranges["start"][bucket], ranges["end"][bucket])
    rows = rows[np.isfinite(sum(points[f"position_{axis}"][rows] for axis in "xyz"))]
    is_tube = points["muon_id"] >> 5 & 7 == 0
    framed = rows[is_tube[rows]] if is_tube[rows].any() else rows
    # The view is along the wires, which a turned chamber does not have along x.
    along = framed[abs(points["direction_x"][framed]) > abs(points["direction_y"][framed])]
    rise_y, rise_z = (
        np.median(points[name][along] / points["direction_x"][along]) if len(along) else 0
        for name in ("direction_y", "direction_z")
    )
    y = points["position_y"] - rise_y * points["position_x"]
    z = points["position_z"] - rise_z * points["position_x"]
    ends = np.array([z[framed].min() - 30, z[framed].max() + 30])
    used: set[int] = set()
    for i in np.flatnonzero(found["bucket"] == bucket):
        hits = rows_of(result, "segment_hits", int(result["segments"].offsets[event] + i))
        used.update(hits["space_point"])
        x0, a = found["x0"][i], found["tan_alpha"][i]
        height = (ends + rise_z * x0) / (1 - rise_z * a)
        line = found["y0"][i] + found["tan_beta"][i] * height - rise_y * (x0 + a * height)
        doubtful = "ambiguous" in found and found["ambiguous"][i] & DOUBTFUL_LINE
        panel.plot(line, ends, color=ORANGE, lw=1.1, ls="--" if doubtful else "-", zorder=3)
    for row in rows:
        if not is_tube[row]:
            panel.plot(
                y[row] + np.array([-13, 13]),
                [z[row]] * 2,
                color=BLUE if row in used else GREY,
                lw=3,
            )
            continue
        colour = BLUE if row in used else GREY
        panel.add_patch(Circle((y[row], z[row]), TUBE_RADIUS, fc="#f1f3f4", ec="#dadce0", lw=0.6))
        panel.add_patch(
            Circle(
                (y[row], z[row]), abs(points["drift_radius"][row]), fill=False, ec=colour, lw=1.4
            )
        )
        panel.plot(y[row], z[row], ".", color=colour, ms=2)
    on_segments = y[sorted(used & set(framed) or used)]
    # Circles stay round, in a panel that is twice as tall as wide.
    half = max(np.ptp(on_segments) / 2 + 30, np.ptp(ends) / 4) * np.array([-1, 1])
    middle = (on_segments.min() + on_segments.max()) / 2
    panel.set(xlim=middle + half, ylim=ends.mean() + 2 * half, aspect="equal")
    panel.set(xlabel="y [mm]", ylabel="z [mm]")
    panel.set_title(f"Event {event}, bucket {bucket}", fontsize=11)
