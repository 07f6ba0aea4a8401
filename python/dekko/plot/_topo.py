from __future__ import annotations

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .._runs import Runner
from ._style import BLUE, Source, canvas, rows_of

TOWER = 0.1
MEV_IN_GEV = 1000
LEAST_RADIUS = 1e-6  # mm; keeps eta finite on the beam axis.


def clusters(result: Source, data: Source | None = None, event: int = 0) -> Figure:
    """Clusters on the eta-phi map, and their spectrum. `data` adds the towers of their cells."""
    found = rows_of(result, "clusters", event)
    et = found["et"] / MEV_IN_GEV
    figure, axes = canvas(
        "AB", (13, 6.4), f"{len(et):,} calorimeter clusters in event {event}", width_ratios=[2.3, 1]
    )
    plane, spectrum = axes["A"], axes["B"]
    reach = max(float(np.max(abs(found["eta"]), initial=0)), 1) + TOWER
    if data is not None:
        members = rows_of(result, "members", event)
        cells = rows_of(Runner("cluster", {}).read({"cells": data["cells"]}), "cells", event)
        geometry = data["geometry/cells"]
        energy = np.zeros(len(geometry["x"]))
        if "cell" in cells:
            energy[cells["cell"]] = cells["energy"]
        elif "id" in cells:
            order = np.argsort(geometry["id"])
            energy[order[np.searchsorted(geometry["id"], cells["id"], sorter=order)]] = cells[
                "energy"
            ]
        else:
            energy[: len(cells["energy"])] = cells["energy"]
        x, y, z = (np.asarray(geometry[name], float)[members["cell"]] for name in "xyz")
        eta, phi = np.arcsinh(z / np.maximum(np.hypot(x, y), LEAST_RADIUS)), np.arctan2(y, x)
        share = members["weight"] * energy[members["cell"]] / np.cosh(eta) / MEV_IN_GEV
        side = np.ceil(reach / TOWER)
        edges = [TOWER * np.arange(-side, side + 1), np.linspace(-np.pi, np.pi, 65)]
        towers = np.histogram2d(eta, phi, edges, weights=share)[0].T
        norm = LogNorm(0.05, max(float(towers.max()), 1))
        mesh = plane.pcolormesh(*edges, np.ma.masked_less(towers, 0.05), cmap="YlOrRd", norm=norm)
        figure.colorbar(
            mesh, ax=plane, label="$E_T$ of clustered cells in a tower [GeV]", pad=0.01, format="%g"
        )

    # A forward detector may have no cluster of 1 GeV.
    hardest = float(np.max(et, initial=0))
    least = 10 ** min(np.ceil(np.log10(hardest)) - 2, 0) if hardest > 0 else 1
    shown = et > least
    plane.scatter(
        found["eta"][shown],
        found["phi"][shown],
        9 * et[shown] / least,
        "none",
        edgecolors=BLUE,
        linewidths=1.1,
    )
    for size in (2, 10, 50):
        plane.scatter([], [], 9 * size, "none", edgecolors=BLUE, label=f"{size * least:g} GeV")
    plane.legend(
        ncols=3,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        frameon=False,
        borderaxespad=0.5,
        fontsize=11,
    )
    plane.set_title(f"Clusters above {least:g} GeV, by $E_T$", loc="left", pad=14)
    plane.set(xlim=(-reach, reach), ylim=(-np.pi, np.pi), xlabel="η", ylabel="φ [rad]")

    bins = np.geomspace(0.01, 2 * float(np.max(abs(et), initial=1)), 36)
    spectrum.hist(et[et > 0], bins, color=BLUE, label="positive")
    spectrum.hist(
        -et[et < 0], bins, histtype="step", color="black", label="negative: noise and pile-up"
    )
    spectrum.set(
        xscale="log",
        xlabel="|$E_T$| [GeV]",
        ylabel="clusters",
        ylim=(0.6, 4 * max(spectrum.get_ylim()[1], 1)),
    )
    spectrum.set_yscale("log")
    spectrum.legend(frameon=False, loc="upper right")
    return figure
