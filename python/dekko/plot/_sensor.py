from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from ._style import BLUE, GREY, ORANGE, Source, canvas


def frame(result: Source, index: int = 0) -> Figure:
    """A raw frame and the histogram of its values."""
    name, unit = ("codes", "code [DN]") if "codes" in result else ("counts", "counts")
    if not 0 <= index < len(result[name]):
        raise IndexError(f"there is no frame {index} among {len(result[name])}")
    image = np.asarray(result[name][index])
    figure, axes = canvas("AB", (13, 5.6), f"Raw frame {index}", width_ratios=[1.6, 1])
    low, high = np.percentile(image, [0.1, 99])
    picture = axes["A"].imshow(
        image, cmap="gray", vmin=low, vmax=max(high, low + 1), interpolation="antialiased"
    )
    axes["A"].set(xlabel="column [pixel]", ylabel="row [pixel]")
    figure.colorbar(picture, ax=axes["A"], label=unit, pad=0.01, extend="max", shrink=0.9)

    # Bins of whole codes, which widen where the values span decades.
    first, end = int(image.min()), int(image.max()) + 1
    wide = first > 0 and end > 10 * first
    edges = np.unique((np.geomspace if wide else np.linspace)(first, end, 160).round())
    density = np.histogram(image, edges)[0] / np.diff(edges)
    axes["B"].stairs(density, edges - 0.5, fill=True, color=BLUE)
    axes["B"].set(
        xscale="log" if wide else "linear",
        yscale="log",
        xlabel=unit,
        ylabel="pixels with each value",
    )
    axes["B"].set_title(f"median {np.median(image):g}, highest {end - 1}", loc="right", fontsize=11)
    return figure


def transfer_curve(result: Source) -> Figure:
    """The photon transfer curve of EMVA 1288, and the signal-to-noise ratio."""
    curve = result["ptc"]
    camera = {name: float(column[0]) for name, column in result["emva"].items()}
    signal, variance = (
        curve["mean"] - curve["dark_mean"],
        curve["variance"] - curve["dark_variance"],
    )
    figure, axes = canvas("AB", (12, 5.2), "Photon transfer, by EMVA 1288")
    gain, full = camera["system_gain"], camera["saturation_capacity"]
    # An unfit series has NaN for either, and then only its points are drawn.
    line = np.array([0, gain * full if np.isfinite(full) else signal.max()])
    if np.isfinite(gain):
        axes["A"].plot(line, gain * line, color=ORANGE, label=f"K = {gain:.4g} DN/e⁻")
    axes["A"].plot(signal, variance, "o", color=BLUE, ms=4, label="pairs of flat fields")
    if np.isfinite(full):
        axes["A"].axvline(line[1], color=GREY, ls=":", label=f"saturation, {full:,.0f} e⁻")
    axes["A"].set(xlabel="mean above dark [DN]", ylabel="variance above dark [DN²]")

    linear = (signal > 0) & (signal <= line[1]) & (curve["variance"] > 0)
    photons = np.geomspace(1, max(curve["photons"].max(), 2), 200)
    electrons = photons * camera["quantum_efficiency"] / 100
    efficiency = (
        f"QE {camera['quantum_efficiency']:.1f} %, dark noise {camera['dark_noise']:.2g} e⁻"
    )
    axes["B"].loglog(photons, np.sqrt(photons), color=GREY, ls="--", label="ideal sensor")
    if np.isfinite(camera["dark_noise"]):
        model = electrons / np.sqrt(electrons + camera["dark_noise"] ** 2)
        axes["B"].loglog(photons, model, color=ORANGE, label=efficiency)
    measured = signal[linear] / np.sqrt(curve["variance"][linear])
    axes["B"].loglog(curve["photons"][linear], measured, "o", color=BLUE, ms=4, label="measured")
    axes["B"].set(xlabel="exposure [photons on a pixel]", ylabel="signal / noise")
    for panel in axes.values():
        panel.legend(frameon=False, fontsize=11, loc="upper left")
        panel.grid(alpha=0.25)
    return figure
