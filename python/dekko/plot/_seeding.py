from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from numpy.typing import NDArray

from .._runs import Runner
from ._style import BLUE, GREY, Source, canvas, rows_of

MOST_DRAWN = 300
MIN_PT = 1.0


def seeds(result: Source, data: Source | None = None, event: int = 0) -> Figure:
    """Seeds in x-y and r-z, and with truth their efficiency. Without `data`, their spectra."""
    found = rows_of(result, "seeds", event)
    if data is not None:
        data = Runner("seed", {}).read(data)
    title = f"{len(found['pt']):,} track seeds in event {event}"
    has_truth = data is not None and "particles" in data and "particle_id" in data["spacepoints"]
    if data is None:
        figure, axes = canvas("CD", (11, 4.5), title)
    else:
        figure, axes = canvas(
            "ABB;ACD", (14, 6.6), title, width_ratios=[1.75, 1, 1], height_ratios=[1, 1.05]
        )
        draw_event(figure, axes["A"], axes["B"], found, rows_of(data, "spacepoints", event))
    lowest = 0.05 if (found["pt"] < 0.15).any() else 0.2
    pt_edges, eta_edges = np.geomspace(lowest, 10, 21), np.linspace(-4, 4, 25)
    if data is not None and has_truth:
        pt, eta, seeded = findable_particles(result, data)
        central, fast = abs(eta) < 2.5, pt > MIN_PT
        draw_efficiency(axes["C"], pt[central], seeded[central], pt_edges, "|η| < 2.5")
        draw_efficiency(axes["D"], eta[fast], seeded[fast], eta_edges, f"$p_T$ > {MIN_PT:g} GeV")
    else:
        eta = -np.log(np.tan(found["theta"] / 2))
        for panel, values, edges in [("C", found["pt"], pt_edges), ("D", eta, eta_edges)]:
            axes[panel].hist(values[np.isfinite(values)], edges, color=BLUE)
            axes[panel].set_ylabel("seeds")
    axes["C"].set(xscale="log", xlabel="$p_T$ [GeV]")
    ticks = [tick for tick in (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10) if tick >= lowest]
    axes["C"].set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes["C"].xaxis.set_minor_formatter(NullFormatter())
    axes["D"].set_xlabel("η")
    return figure


def draw_event(figure: Figure, across: Any, along: Any, found: Source, points: Source) -> None:
    corners = np.stack([found[role] for role in ("bottom", "middle", "top")], axis=1)
    owner = points.get("particle_id")
    is_true = (
        np.ones(len(corners), bool)
        if owner is None
        else (owner[corners] == owner[corners[:, :1]]).all(axis=1)
    )
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(is_true))[:MOST_DRAWN]
    drawn = drawn[np.argsort(found["pt"][drawn])]
    x, y, z = (points[axis] for axis in "xyz")
    for panel, u, v in [(across, x, y), (along, z, np.hypot(x, y))]:
        panel.plot(u, v, ",", color=GREY, alpha=0.35, rasterized=True, zorder=0)
        paths = np.stack([u[corners[drawn]], v[corners[drawn]]], axis=2)
        lines = LineCollection(
            list(paths), cmap="plasma", norm=LogNorm(0.4, 8, clip=True), linewidths=1
        )
        lines.set_array(np.minimum(found["pt"][drawn], 100))
        panel.add_collection(lines)
    across.set(
        aspect="equal",
        xlabel="x [mm]",
        ylabel="y [mm]",
        title=f"{len(drawn)} {'' if owner is None else 'true '}seeds, picked at random",
    )
    along.set(xlabel="z [mm]", ylabel="r [mm]")
    bar = figure.colorbar(
        lines, ax=along, label="$p_T$ [GeV]", pad=0.01, ticks=[0.5, 1, 2, 5], format="%g"
    )
    bar.minorticks_off()


def findable_particles(result: Source, data: Source) -> tuple[NDArray[Any], ...]:
    """Of all events: pT, eta and whether it has a seed, for each particle with three points."""
    columns = []
    offsets = getattr(result["seeds"], "offsets", None)
    for event in range(1 if offsets is None else len(offsets) - 1):
        found, particles = rows_of(result, "seeds", event), rows_of(data, "particles", event)
        owner = rows_of(data, "spacepoints", event)["particle_id"]
        bottom, middle, top = (owner[found[role]] for role in ("bottom", "middle", "top"))
        ids, points = np.unique(owner[owner != 0], return_counts=True)
        pt = np.hypot(particles["px"], particles["py"])
        kept = np.isin(particles["particle_id"], ids[points >= 3]) & (pt > 0)
        seeded = np.isin(
            particles["particle_id"][kept], bottom[(bottom == middle) & (middle == top)]
        )
        columns.append((pt[kept], np.arcsinh(particles["pz"][kept] / pt[kept]), seeded))
    return tuple(np.concatenate(parts) for parts in zip(*columns, strict=True))


def draw_efficiency(
    panel: Any, values: NDArray[Any], seeded: NDArray[Any], edges: NDArray[Any], cut: str
) -> None:
    all_, good = np.histogram(values, edges)[0], np.histogram(values[seeded], edges)[0]
    filled = all_ > 0
    n, share = all_[filled], good[filled] / all_[filled]
    # Wilson's interval, of one sigma.
    centre = (share + 0.5 / n) / (1 + 1 / n)
    half = np.sqrt(share * (1 - share) / n + 0.25 / n**2) / (1 + 1 / n)
    errors = 100 * np.maximum([share - centre + half, centre + half - share], 0)
    middles = (edges[:-1] + edges[1:])[filled] / 2
    panel.errorbar(
        middles, 100 * share, errors, np.diff(edges)[filled] / 2, "o", color=BLUE, ms=4, lw=1
    )
    panel.set(ylim=(0, 104), ylabel="efficiency [%]")
    panel.set_title(f"Particles with 3 points, {cut}", fontsize=11)
    panel.grid(alpha=0.25)
