"""The data sheet of EMVA 1288."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ._sensor import draw_signal_to_noise, draw_transfer, of_phase, results_of
from ._style import BLUE, GREY, ORANGE, Source

A4_INCHES = (8.27, 11.69)
COLOURS = {"dark": BLUE, "bright": ORANGE}

# Each line's label, and its results with their units.
LINES = {
    "Quantum efficiency": {"quantum_efficiency": "%"},
    "System gain": {"system_gain": "DN/e⁻"},
    "Temporal dark noise": {"dark_noise": "e⁻"},
    "Sensitivity threshold": {"sensitivity_threshold": "e⁻", "sensitivity_photons": "photons"},
    "Saturation capacity": {"saturation_capacity": "e⁻", "saturation_photons": "photons"},
    "Greatest SNR": {"snr_max": ""},
    "Dynamic range": {"dynamic_range": "dB"},
    "Linearity error": {"linearity_error": "%"},
    "   lowest, highest": {"linearity_min": "%", "linearity_max": "%"},
    "Dark current": {"dark_current": "e⁻/s"},
    "   from the variance": {"dark_current_from_variance": "e⁻/s"},
    "DSNU": {"dsnu": "e⁻"},
    "   row, column, pixel ": {"dsnu_row": "", "dsnu_column": "", "dsnu_pixel": "e⁻"},
    "PRNU": {"prnu": "%"},
    "   row, column, pixel": {"prnu_row": "", "prnu_column": "", "prnu_pixel": "%"},
    "DSNU, PRNU unfiltered": {"dsnu_unfiltered": "e⁻", "prnu_unfiltered": "%"},
}


def spectrogram(image: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Cycles a pixel, and the rms amplitude over the rows. White noise gives its own rms."""
    mean = image.mean(dtype=float)
    columns = image.shape[1]
    power = np.zeros(columns // 2 + 1)
    for first in range(0, len(image), 256):
        power += (np.abs(np.fft.rfft(image[first : first + 256] - mean)) ** 2).sum(axis=0)
    return np.fft.rfftfreq(columns), np.sqrt(power / image.size)


def mean_images(result: Source, phase: int) -> dict[str, NDArray[Any]]:
    """A phase's mean image in the dark, and what the light adds to it."""
    rows, columns = (np.asarray(result["emva_phases"][name]) for name in ("row", "column"))
    sites = np.s_[0, rows[phase] :: rows.max() + 1, columns[phase] :: columns.max() + 1]
    dark, bright = (np.asarray(result[f"emva_{name}_image"])[sites] for name in COLOURS)
    return {"dark": dark, "bright": bright - dark}


def figure_text(value: float, unit: str) -> str:
    if not np.isfinite(value):
        return "–"
    return (f"{value:,.0f} {unit}" if abs(value) >= 1000 else f"{value:.4g} {unit}").strip()


def draw_results(panel: Any, camera: dict[str, float]) -> None:
    panel.set_axis_off()
    height = list(LINES).index("Dark current")
    for i, (label, units) in enumerate(LINES.items()):
        x, y = 0.52 * (i // height), 1 - (i % height + 0.5) / height
        panel.text(x, y, label, fontsize=8, va="center")
        values = ", ".join(figure_text(camera[name], unit) for name, unit in units.items())
        panel.text(x + 0.47, y, values, fontsize=8, va="center", ha="right", fontweight="bold")


def draw_non_uniformity(axes: dict[str, Any], name: str, image: NDArray[Any]) -> None:
    colour = COLOURS[name]
    title = "DSNU" if name == "dark" else "PRNU"
    deviations = image - image.mean(dtype=float)
    # A mean of codes comes in steps, of which each bin must hold equally many.
    values = np.unique(deviations.ravel()[:: max(image.size >> 20, 1)])
    step = float(np.median(np.diff(values))) if len(values) > 1 else 1.0
    width = step * max(np.ceil(np.ptp(deviations) / 100 / step), 1)
    edges = np.arange(deviations.min() - step / 2, deviations.max() + width, width)
    axes[f"{name} histogram"].hist(deviations.ravel(), edges, log=True, color=colour)
    axes[f"{name} histogram"].set(
        title=f"{title} histogram", xlabel="from the mean [DN]", ylabel="pixels"
    )
    for direction, lines, shade in ("horizontal", image, colour), ("vertical", image.T, GREY):
        axes[f"{name} profiles"].plot(lines.mean(axis=0), color=shade, lw=0.6, label=direction)
        cycles, amplitude = spectrogram(lines)
        axes[f"{name} spectra"].plot(cycles, amplitude, color=shade, lw=0.6, label=direction)
        if amplitude.min() > 0:
            axes[f"{name} spectra"].set_yscale("log")
    axes[f"{name} profiles"].set(title=f"{title} profiles", xlabel="pixel", ylabel="mean [DN]")
    axes[f"{name} spectra"].set(
        title=f"{title} spectrograms", xlabel="cycles a pixel", ylabel="rms [DN]"
    )


def data_sheet(result: Source, phase: int = 0) -> Figure:
    """The results of EMVA 1288 and their curves on one A4 page, for one phase of a mosaic."""
    for name in "emva", "ptc", "emva_darks", "emva_phases", "emva_dark_image", "emva_bright_image":
        if name not in result:
            raise ValueError(f"/{name}: is missing; the data sheet needs all that emva writes")
    camera = results_of(result, phase)
    curve, darks = of_phase(result["ptc"], phase), of_phase(result["emva_darks"], phase)
    images = mean_images(result, phase)

    figure = Figure(figsize=A4_INCHES, dpi=110, layout="constrained")
    title = "EMVA 1288 data sheet: {1} × {0} pixels".format(*images["dark"].shape)
    is_mosaic = len(result["emva_phases"]["row"]) > 1
    figure.suptitle(
        title + f" of phase {phase}" * is_mosaic, x=0.01, ha="left", fontsize=14, fontweight="bold"
    )
    layout = [
        ["results"] * 3,
        ["sensitivity", "transfer", "noise"],
        ["linearity", "dark mean", "dark variance"],
        *([f"{name} {kind}" for kind in ("histogram", "profiles", "spectra")] for name in images),
        ["reasons"] * 3,
    ]
    axes: dict[str, Any] = figure.subplot_mosaic(layout, height_ratios=[1.1, 1, 1, 1, 1, 0.4])
    draw_results(axes.pop("results"), camera)
    reasons = [
        text
        for text in map(str, result["emva_reasons"] if "emva_reasons" in result else [])  # noqa: SIM401
        if not is_mosaic or text.startswith(f"phase {phase}:")
    ]
    notes = axes.pop("reasons")
    notes.set_axis_off()
    notes.text(0, 1, textwrap.fill(". ".join(reasons), 140, max_lines=6), fontsize=6.5, va="top")

    points = {"marker": "o", "ls": "", "ms": 2, "color": BLUE}
    signal = curve["mean"] - curve["dark_mean"]
    axes["sensitivity"].plot(curve["photons"], signal, **points)
    if np.isfinite(slope := camera["quantum_efficiency"] / 100 * camera["system_gain"]):
        axes["sensitivity"].plot([0, signal.max() / slope], [0, signal.max()], color=ORANGE)
    axes["sensitivity"].set(title="Sensitivity", xlabel="photons", ylabel="mean above dark [DN]")
    draw_transfer(axes["transfer"], curve, camera, 2)
    axes["transfer"].set_title("Photon transfer")
    draw_signal_to_noise(axes["noise"], curve, camera, 2)
    axes["noise"].set_title("Signal-to-noise ratio")
    axes["linearity"].plot(curve["photons"], curve["deviation"], **points)
    axes["linearity"].set(title="Linearity", xlabel="photons", ylabel="deviation [%]")
    for column, unit in ("mean", "DN"), ("variance", "DN²"):
        axes[f"dark {column}"].plot(1e3 * darks["time"], darks[column], **points)
        axes[f"dark {column}"].set(
            title=f"Dark {column}", xlabel="exposure time [ms]", ylabel=f"{column} [{unit}]"
        )
    for name, image in images.items():
        draw_non_uniformity(axes, name, image)

    for panel in axes.values():
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=6.5, which="both")
        panel.grid(alpha=0.25)
        for text, size in (panel.title, 9), (panel.xaxis.label, 7), (panel.yaxis.label, 7):
            text.set_size(size)
        if panel.get_legend_handles_labels()[0]:
            panel.legend(frameon=False, fontsize=6)
    return figure
