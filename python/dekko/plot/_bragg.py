from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ._style import BLUE, ORANGE, Source, canvas

SUMMED, FITTED, DOUBTFUL = 1, 2, 1024 | 2048
DETAIL = 150
RING_RADIUS = 6


def spots(
    result: Source, data: Source | None = None, frame: int | None = None, sweep: int = 0
) -> Figure:
    """I/sigma against resolution and, with `data`'s "images", the spots over one frame.

    The frame is by default the first of the images. If the result has several sweeps, or files of
    stills, `sweep` says of which the images are.
    """
    rows = result["reflections"]
    fitted = np.count_nonzero(rows["flags"] & FITTED)
    title = f"{fitted:,} of {len(rows['flags']):,} Bragg reflections fitted"
    if data is None:
        figure, axes = canvas("C", (8, 5), title)
    else:
        figure, axes = canvas(
            "AB;AC", (13, 7.6), title, width_ratios=[1.55, 1], height_ratios=[1.15, 1]
        )
        first = int(data["detector"]["first_frame"][0]) if "detector" in data else 0
        frame = first if frame is None else frame
        if not 0 <= frame - first < len(data["images"]):
            raise IndexError(f"there is no frame {frame} among the images")
        draw_frame(
            figure,
            axes["A"],
            axes["B"],
            placed(result, sweep),
            data["images"][frame - first],
            frame,
            data.get("mask"),
        )
        if "panels" in result:
            draw_panels(axes["A"], panels_of(result, sweep))
        if "experiments" in result:
            axes["A"].set_title(f"Frame {frame} of sweep {sweep}", loc="left")
    draw_significance(axes["C"], rows)
    return figure


def panels_of(result: Source, sweep: int) -> Source:
    places = result["panels"]
    own = places["sweep"] == sweep
    return {name: places[name][own] for name in ("left", "top", "width", "height")}


def placed(result: Source, sweep: int) -> Source:
    """The rows of one sweep, with x and y in the frame and not in their panel."""
    rows = result["reflections"]
    sweeps = np.zeros(len(rows["x"]), int)
    if "experiments" in result:
        sweeps = np.repeat(result["experiments"]["sweep"], np.diff(rows["offsets"]))
    if not 0 <= sweep <= (result["experiments"]["sweep"].max() if "experiments" in result else 0):
        raise IndexError(f"there is no sweep {sweep} in the result")
    names = ("x", "y", "frame_begin", "frame_end", "flags", "i_prf")
    own = {name: rows[name][sweeps == sweep] for name in names}
    if "panel" in rows and len((places := panels_of(result, sweep))["left"]):
        panel = rows["panel"][sweeps == sweep]
        own["x"], own["y"] = own["x"] + places["left"][panel], own["y"] + places["top"][panel]
    return own


def draw_panels(whole: Any, places: Source) -> None:
    boxes = zip(places["left"], places["top"], places["width"], places["height"], strict=True)
    for number, (left, top, width, height) in enumerate(boxes):
        whole.add_patch(Rectangle((left, top), width, height, fill=False, color="black", lw=0.6))
        whole.annotate(
            str(number), (left, top), (3, -3), textcoords="offset points", va="top", fontsize=9
        )


def draw_frame(
    figure: Figure, whole: Any, detail: Any, rows: Source, counts: Any, frame: int, mask: Any
) -> None:
    image = np.ma.masked_where((counts < 0) | (False if mask is None else mask != 0), counts)
    here = (rows["frame_begin"] <= frame) & (frame < rows["frame_end"])
    x, y = rows["x"][here], rows["y"][here]
    fitted = (rows["flags"][here] & (FITTED | DOUBTFUL)) == FITTED
    height, width = image.shape
    darkest = max(float(np.percentile(image.filled(0), 99.7)) * 2, 5)
    shades = colormaps["Greys"].with_extremes(bad="#cfdbe6")
    # The detail goes where the spots are strongest.
    strength = np.nan_to_num(rows["i_prf"][here]).clip(0) ** 0.25
    bins = [np.arange(0, max(size, DETAIL) + 1, DETAIL) for size in (width, height)]
    busiest = np.histogram2d(x, y, bins, weights=strength)[0]
    left, top = (DETAIL * int(i) for i in np.unravel_index(busiest.argmax(), busiest.shape))
    for panel, line, smoothing in [(whole, 0.4, "antialiased"), (detail, 1.2, "nearest")]:
        picture = panel.imshow(
            image,
            shades,
            vmin=0,
            vmax=darkest,
            extent=(0, width, height, 0),
            interpolation=smoothing,
        )
        for chosen, colour in [(fitted, BLUE), (~fitted, ORANGE)]:
            size = np.full(chosen.sum(), 2 * RING_RADIUS)
            place = {"offsets": np.c_[x[chosen], y[chosen]], "offset_transform": panel.transData}
            panel.add_collection(
                EllipseCollection(size, size, 0, units="xy", fc="none", ec=colour, lw=line, **place)
            )
        panel.set(xlabel="column [pixel]", ylabel="row [pixel]")
    for colour, label in [(BLUE, "fitted"), (ORANGE, "failed or doubtful")]:
        whole.plot([], [], "o", mfc="none", color=colour, label=label)
    # Above a stack of panels there is no room beside the title.
    is_narrow = width < 0.8 * height
    whole.legend(
        ncols=1 if is_narrow else 2,
        loc="upper left" if is_narrow else "lower right",
        bbox_to_anchor=(1, 1),
        frameon=False,
        borderaxespad=0,
        fontsize=11,
    )
    whole.add_patch(Rectangle((left, top), DETAIL, DETAIL, fill=False, color="black", lw=1.2))
    whole.set(xlim=(0, width), ylim=(height, 0))
    whole.set_title(f"Frame {frame}", loc="left")
    detail.set(xlim=(left, left + DETAIL), ylim=(top + DETAIL, top))
    figure.colorbar(picture, ax=detail, label="counts", extend="max", pad=0.02)


def draw_significance(panel: Any, rows: Source) -> None:
    """In shells of equal numbers, on the usual axis of 1/d^2."""
    for flag, kind, colour, label in [
        (SUMMED, "sum", ORANGE, "summed"),
        (FITTED, "prf", BLUE, "profile-fitted"),
    ]:
        chosen = np.flatnonzero(rows["flags"] & flag)
        order = chosen[np.argsort(-rows["d"][chosen])]
        shells = [shell for shell in np.array_split(order, 14) if len(shell)]
        ratio = [np.mean(rows[f"i_{kind}"][s] / np.sqrt(rows[f"var_{kind}"][s])) for s in shells]
        panel.plot(
            [np.mean(rows["d"][s] ** -2.0) for s in shells],
            ratio,
            "o-",
            color=colour,
            ms=4,
            label=label,
        )
    ticks = np.linspace(0, panel.get_xlim()[1], 7)[1:].clip(1e-6)
    panel.set_xticks(ticks, [f"{tick**-0.5:.2f}" for tick in ticks])
    panel.set(xlim=(0, None), xlabel="resolution d [Å]", ylabel="mean I/σ")
    panel.set_ylim(bottom=min(0, panel.get_ylim()[0]))
    panel.legend(frameon=False, fontsize=11)
    panel.grid(alpha=0.25)
