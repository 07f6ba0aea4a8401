from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .._runs import Runner
from .._tables import Table
from ._style import BLUE, Source, canvas, rows_of

TOWER = 0.1
MEV_IN_GEV = 1000
LEAST_RADIUS = 1e-6  # mm; keeps eta finite on the beam axis.
LEAST_FORWARD_ETA = 1.2
Values = NDArray[np.float64]


class Points(NamedTuple):
    x: Values
    y: Values
    z: Values
    energy: Values

    @property
    def eta(self) -> Values:
        return np.asarray(np.arcsinh(self.z / np.maximum(np.hypot(self.x, self.y), LEAST_RADIUS)))


def members_of(result: Source, data: Source, event: int) -> Points:
    """Each with its share of its cell's energy."""
    members = rows_of(result, "members", event)
    cells = rows_of(Runner("cluster", {}).read({"cells": data["cells"]}), "cells", event)
    if "row" in members and "x" in cells:
        rows = members["row"]
        if "source_row" in cells:
            rows = rows + np.searchsorted(cells["collection"], members["collection"])
        x, y, z, energy = (np.asarray(cells[name], float)[rows] for name in Points._fields)
        return Points(x, y, z, members["weight"] * energy)
    if "geometry/cells" not in data:
        raise ValueError("/geometry/cells: is missing")
    geometry = data["geometry/cells"]
    energy = np.zeros(len(geometry["x"]))
    if "cell" in cells:
        energy[cells["cell"]] = cells["energy"]
    elif "id" in cells:
        order = np.argsort(geometry["id"])
        energy[order[np.searchsorted(geometry["id"], cells["id"], sorter=order)]] = cells["energy"]
    else:
        energy[: len(cells["energy"])] = cells["energy"]
    x, y, z = (np.asarray(geometry[name], float)[members["cell"]] for name in "xyz")
    return Points(x, y, z, members["weight"] * energy[members["cell"]])


def centres_of(found: Table, members: Points | None, cluster: NDArray[Any]) -> Points | None:
    if members is not None:
        weights = abs(members.energy)
        total = np.maximum(np.bincount(cluster, weights, len(found["energy"])), 1e-30)
        x, y, z = (np.bincount(cluster, weights * axis, len(total)) / total for axis in members[:3])
    elif "center_x" in found:
        x, y, z = (np.where(found["center_mag"] > 0, found[f"center_{a}"], np.nan) for a in "xyz")
    else:
        return None
    return Points(x, y, z, found["energy"])


def faces_the_beam(points: Points) -> bool:
    """Whether they lie in end-caps or in a wall, where x and y show them best."""
    x, y, z, eta = (values[np.isfinite(points.x)] for values in (*points[:3], points.eta))
    if not len(x):
        return False
    radius = np.hypot(x, y)
    is_flat = np.ptp(z) < np.ptp(radius) / 5 and np.ptp(radius) > radius.max() / 4
    # A barrel would not come near the beam.
    surrounds_the_axis = radius.min() < radius.max() / 10 and (z >= 0).all()
    return bool(abs(eta).min() > LEAST_FORWARD_ETA or is_flat or surrounds_the_axis)


class Scale(NamedTuple):
    """A detector for low energies may have no cluster of 1 GeV."""

    unit: str
    in_mev: float
    least: float  # Of the clusters that are marked, in MeV.

    @staticmethod
    def of(energies: Values) -> Scale:
        largest = float(np.max(energies, initial=0))
        least = 10 ** min(np.ceil(np.log10(largest)) - 2, 3) if largest > 0 else MEV_IN_GEV
        return Scale("GeV", MEV_IN_GEV, least) if least >= 100 else Scale("MeV", 1, least)


def draw_cells(
    figure: Figure,
    panel: Any,
    u: Values,
    v: Values,
    values: Values,
    edges: Any,
    scale: Scale,
    what: str,
) -> None:
    sums = np.histogram2d(u, v, edges, weights=values / scale.in_mev)[0].T
    least = scale.least / scale.in_mev / 20
    norm = LogNorm(least, max(float(sums.max()), 20 * least))
    mesh = panel.pcolormesh(*edges, np.ma.masked_less(sums, least), cmap="YlOrRd", norm=norm)
    figure.colorbar(mesh, ax=panel, label=f"{what} [{scale.unit}]", pad=0.01, format="%g")


def draw_clusters(panel: Any, u: Values, v: Values, values: Values, scale: Scale, by: str) -> None:
    shown = values > scale.least
    panel.scatter(
        u[shown], v[shown], 9 * values[shown] / scale.least, "none", edgecolors=BLUE, linewidths=1.1
    )
    least = scale.least / scale.in_mev
    for size in (2, 10, 50):
        panel.scatter(
            [], [], 9 * size, "none", edgecolors=BLUE, label=f"{size * least:g} {scale.unit}"
        )
    panel.legend(
        ncols=3,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        frameon=False,
        borderaxespad=0.5,
        fontsize=11,
    )
    panel.set_title(f"Clusters above {least:g} {scale.unit}, by {by}", loc="left", pad=14)


def draw_eta_phi(figure: Figure, panel: Any, found: Table, members: Points | None) -> None:
    scale = Scale.of(found["et"])
    reach = max(float(np.max(abs(found["eta"]), initial=0)), 1) + TOWER
    if members is not None:
        side = np.ceil(reach / TOWER)
        edges = [TOWER * np.arange(-side, side + 1), np.linspace(-np.pi, np.pi, 65)]
        eta, phi = members.eta, np.arctan2(members.y, members.x)
        what = "$E_T$ of clustered cells in a tower"
        draw_cells(figure, panel, eta, phi, members.energy / np.cosh(eta), edges, scale, what)
    # A geometry may count phi from 0 to 2 pi.
    phi = np.mod(found["phi"] + np.pi, 2 * np.pi) - np.pi
    draw_clusters(panel, found["eta"], phi, found["et"], scale, "$E_T$")
    panel.set(xlim=(-reach, reach), ylim=(-np.pi, np.pi), xlabel="η", ylabel="φ [rad]")


def bin_edges(values: Values) -> Values:
    """One bin for each column of cells, if they are evenly spaced and not too many."""
    span = float(np.ptp(values))
    steps = np.diff(np.unique(values))
    steps = steps[steps > span / 1000]
    width = max(float(np.quantile(steps, 0.25)) if len(steps) else 1, span / 120)
    return np.asarray(values.min() + width * (np.arange(round(span / width) + 2) - 0.5))


def draw_x_y(figure: Figure, panel: Any, centres: Points, members: Points | None) -> None:
    scale = Scale.of(centres.energy)
    if members is not None:
        edges = [bin_edges(members.x), bin_edges(members.y)]
        draw_cells(
            figure,
            panel,
            members.x,
            members.y,
            members.energy,
            edges,
            scale,
            "energy of clustered cells",
        )
    draw_clusters(panel, centres.x, centres.y, centres.energy, scale, "energy")
    panel.use_sticky_edges = False
    panel.margins(0.06)
    panel.set_aspect("equal", "datalim")
    panel.set(xlabel="x [mm]", ylabel="y [mm]")


def draw_spectrum(panel: Any, values: Values, name: str) -> None:
    scale = Scale.of(values)
    values = values / scale.in_mev
    least = scale.least / scale.in_mev
    bins = np.geomspace(least / 100, 2 * float(np.max(abs(values), initial=least)), 36)
    panel.hist(values[values > 0], bins, color=BLUE, label="positive")
    panel.hist(
        -values[values < 0],
        bins,
        histtype="step",
        color="black",
        label="negative: noise and pile-up",
    )
    panel.set(
        xscale="log",
        xlabel=f"|{name}| [{scale.unit}]",
        ylabel="clusters",
        ylim=(0.6, 4 * max(panel.get_ylim()[1], 1)),
    )
    panel.set_yscale("log")
    panel.legend(frameon=False, loc="upper right")


def clusters(result: Source, data: Source | None = None, event: int = 0) -> Figure:
    """Clusters on a map, and their spectrum. `data` adds their cells.

    The map is of eta and phi, or of x and y for an end-cap or a wall.
    """
    found = rows_of(result, "clusters", event)
    title = f"{len(found['et']):,} calorimeter clusters in event {event}"
    figure, axes = canvas("AB", (13, 6.4), title, width_ratios=[2.3, 1])
    members = None if data is None else members_of(result, data, event)
    cluster = np.empty(0, int) if data is None else rows_of(result, "members", event)["cluster"]
    centres = centres_of(found, members, cluster)
    if (
        centres is not None
        and faces_the_beam(members or centres)
        and np.ptp(np.sign(found["eta"])) < 2
    ):
        draw_x_y(figure, axes["A"], centres, members)
        draw_spectrum(axes["B"], found["energy"], "energy")
    else:
        draw_eta_phi(figure, axes["A"], found, members)
        draw_spectrum(axes["B"], found["et"], "$E_T$")
    return figure
