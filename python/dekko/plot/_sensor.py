from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ._style import BLUE, GREY, ORANGE, Source, canvas

Columns = dict[str, NDArray[Any]]


def frame(result: Source, index: int = 0) -> Figure:
    """A raw frame and the histogram of its values."""
    name, unit = ("codes", "code [DN]") if "codes" in result else ("counts", "counts")
    if not 0 <= index < len(result[name]):
        raise IndexError(f"there is no frame {index} among {len(result[name])}")
    return draw_frame(np.asarray(result[name][index]), index, unit)


def draw_frame(image: NDArray[Any], index: int, unit: str) -> Figure:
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


def results_of(result: Source, phase: int) -> dict[str, float]:
    phases = len(result["emva"]["system_gain"])
    if not 0 <= phase < phases:
        raise IndexError(f"there is no phase {phase} among {phases}")
    return {name: float(column[phase]) for name, column in result["emva"].items()}


def of_phase(table: Source, phase: int) -> Columns:
    """The first release's tables have no phases."""
    rows = np.asarray(table["phase"]) == phase if "phase" in table else slice(None)
    return {name: np.asarray(column)[rows] for name, column in table.items()}


def draw_transfer(panel: Any, curve: Columns, camera: dict[str, float], dot: float) -> None:
    signal = curve["mean"] - curve["dark_mean"]
    variance = curve["variance"] - curve["dark_variance"]
    gain, full = camera["system_gain"], camera["saturation_capacity"]
    # An unfit series has NaN for either, and then only its points are drawn.
    line = np.array([0, gain * full if np.isfinite(full) else signal.max()])
    if np.isfinite(gain):
        panel.plot(line, gain * line, color=ORANGE, label=f"K = {gain:.4g} DN/e⁻")
    panel.plot(signal, variance, "o", color=BLUE, ms=dot, label="pairs of flat fields")
    if np.isfinite(full):
        panel.axvline(line[1], color=GREY, ls=":", label=f"saturation, {full:,.0f} e⁻")
    panel.set(xlabel="mean above dark [DN]", ylabel="variance above dark [DN²]")


def draw_signal_to_noise(panel: Any, curve: Columns, camera: dict[str, float], dot: float) -> None:
    signal = curve["mean"] - curve["dark_mean"]
    saturated = signal > camera["system_gain"] * camera["saturation_capacity"]
    linear = (signal > 0) & ~saturated & (curve["variance"] > 0)
    photons = np.geomspace(1, max(curve["photons"].max(), 2), 200)
    electrons = photons * camera["quantum_efficiency"] / 100
    efficiency = (
        f"QE {camera['quantum_efficiency']:.1f} %, dark noise {camera['dark_noise']:.2g} e⁻"
    )
    panel.loglog(photons, np.sqrt(photons), color=GREY, ls="--", label="ideal sensor")
    if np.isfinite(camera["dark_noise"]):
        model = electrons / np.sqrt(electrons + camera["dark_noise"] ** 2)
        panel.loglog(photons, model, color=ORANGE, label=efficiency)
    measured = signal[linear] / np.sqrt(curve["variance"][linear])
    panel.loglog(curve["photons"][linear], measured, "o", color=BLUE, ms=dot, label="measured")
    panel.set(xlabel="exposure [photons on a pixel]", ylabel="signal / noise")


def transfer_curve(result: Source, phase: int = 0) -> Figure:
    """The photon transfer curve of EMVA 1288, and the signal-to-noise ratio."""
    camera, curve = results_of(result, phase), of_phase(result["ptc"], phase)
    figure, axes = canvas("AB", (12, 5.2), "Photon transfer, by EMVA 1288")
    draw_transfer(axes["A"], curve, camera, 4)
    draw_signal_to_noise(axes["B"], curve, camera, 4)
    for panel in axes.values():
        panel.legend(frameon=False, fontsize=11, loc="upper left")
        panel.grid(alpha=0.25)
    return figure
