"""What the pictures share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from .._tables import Table

Source = Mapping[str, Any]

# Apart also for eyes that confuse red and green.
BLUE, ORANGE, GREY = "#0b6fb0", "#e0670b", "#9aa0a6"


def canvas(
    mosaic: str, size: tuple[float, float], title: str, **layout: Any
) -> tuple[Figure, dict[str, Any]]:
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontsize=15, fontweight="bold")
    axes: dict[str, Any] = figure.subplot_mosaic(mosaic, gridspec_kw=layout)
    for panel in axes.values():
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=11)
        panel.xaxis.label.set_size(12)
        panel.yaxis.label.set_size(12)
    return figure, axes


def rows_of(source: Source, group: str, event: int) -> Table:
    """One event of a table. A table without offsets is a single event."""
    if group not in source:
        raise ValueError(f"/{group}: is missing")
    table = source[group] if isinstance(source[group], Table) else Table(source[group])
    rows = table if table.offsets is None and event == 0 else table.event(event)
    # A DataFrame's columns would be indexed by their labels.
    return rows | {
        name: column.to_numpy() for name, column in rows.items() if hasattr(column, "iloc")
    }
