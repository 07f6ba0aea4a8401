"""Tables whose rows name their event in a column, as those of a DataFrame do."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import is_on_gpu, on_host
from ._steps import Step
from ._tables import Data, Table

# src/formats/event_index.cpp has the same rule.
EVENT_OR_RUN = re.compile("[fi]?(event|evt?|(run))[_ -]?(id|number|num|nr|no|index|idx)?", re.I)
# The names that ACTS gives to optional columns of the space points.
RENAMED = {
    "var_r": "variance_r",
    "var_z": "variance_z",
    "sp_covr": "variance_r",
    "sp_covz": "variance_z",
}

Numbers = NDArray[np.int64]


class Names(NamedTuple):
    """The columns of a table that the library would pass over, but must not."""

    event: str | None
    run: str | None
    renamed: tuple[str, ...]


@functools.lru_cache
def names_among(group: str, columns: tuple[Any, ...]) -> Names | None:
    matches = [match for name in columns if (match := EVENT_OR_RUN.fullmatch(str(name)))]
    events = [match[0] for match in matches if not match[2]]
    runs = [match[0] for match in matches if match[2]]
    if len(events) > 1:
        raise ValueError(
            f"/{group}: both {events[0]} and {events[1]} could be the event column; "
            "remove or rename one"
        )
    if not events and "entry" in columns and "subentry" in columns:
        events = ["entry"]
    renamed = tuple(name for name in RENAMED if name in columns and group == "spacepoints")
    if not events and not renamed:
        return None
    return Names(events[0] if events else None, runs[-1] if runs else None, renamed)


def integers(group: str, table: Table, column: str) -> Numbers:
    name = f"{group}/{column}"
    if is_on_gpu(table[column]):
        raise ValueError(f"/{name}: is on a GPU; give it as a NumPy array, or offsets in its place")
    values = on_host(name, table[column], np.dtype(np.int64))
    if values.ndim != 1:
        raise ValueError(f"/{name}: must have 1 dimension, but has {values.ndim}")
    return values


def in_order_of_appearance(group: str, table: Table, event: str, run: str | None) -> Numbers:
    """The table's event numbers, each once."""
    column = integers(group, table, event)
    runs = np.zeros_like(column) if run is None else integers(group, table, run)
    if len(runs) != len(column):
        raise ValueError(f"/{group}/{run}: has {len(runs)} rows, but {event} has {len(column)}")
    changes = np.ones(len(column), bool)
    changes[1:] = (column[1:] != column[:-1]) | (runs[1:] != runs[:-1])
    column, runs = column[changes], runs[changes]
    _, first, inverse, counts = np.unique(
        column, return_index=True, return_inverse=True, return_counts=True
    )
    if (clashes := np.flatnonzero(runs != runs[first][inverse])).size:
        at = clashes[0]
        raise ValueError(
            f"/{group}/{event}: event {column[at]} is in the runs {runs[first[inverse[at]]]} and "
            f"{runs[at]}; give each collision a number of its own, or each run a call"
        )
    if len(first) < len(column):
        warnings.warn(
            f"/{group}/{event}: the rows of event {column[first[counts > 1].min()]} are not "
            "adjacent; all rows with one number are taken as one collision",
            stacklevel=2,
        )
    return column[np.sort(first)]


def split(group: str, table: Table, event: str, numbers: Numbers) -> Table:
    """The rows of these events, in that order. Rows that are in order already are not copied."""
    column = integers(group, table, event)
    columns = {name: values for name, values in table.items() if np.ndim(values) > 0}
    for name, values in columns.items():
        if len(values) != len(column):
            raise ValueError(
                f"/{group}/{name}: has {len(values)} rows, but {event} has {len(column)}"
            )
    known = np.isin(column, numbers)
    order = np.argsort(numbers)
    places = order[np.searchsorted(numbers[order], column[known])]
    offsets = np.concatenate([[0], np.cumsum(np.bincount(places, minlength=len(numbers)))])
    if known.all() and (places[1:] >= places[:-1]).all():
        return table | {"offsets": offsets}
    rows = np.flatnonzero(known)[np.argsort(places, kind="stable")]
    gathered = {
        name: (values if is_on_gpu(values) else np.asanyarray(values))[rows]
        for name, values in columns.items()
    }
    return Table(gathered | {"offsets": offsets})


def numbers_under_offsets(group: str, table: Table, event: str) -> Numbers | None:
    """Each event's number, if the column has one for each event, or for each row.

    It must then agree with the offsets, and an event without rows has -1.
    """
    if is_on_gpu(table[event]) or np.asarray(table[event]).dtype.kind not in "iuf":
        return None
    column = integers(group, table, event)
    offsets = on_host(f"{group}/offsets", table.offsets.tolist(), np.dtype(np.int64))
    sizes = np.diff(offsets)
    if len(offsets) == 0 or offsets[0] != 0 or (sizes < 0).any():
        return None  # The library says what is wrong with them.
    if len(column) != offsets[-1]:
        return column.copy() if len(column) == len(sizes) else None
    numbers = np.full(len(sizes), -1, np.int64)
    numbers[sizes > 0] = column[offsets[:-1][sizes > 0]]
    if (strays := np.flatnonzero(column != np.repeat(numbers, sizes))).size:
        index = np.searchsorted(offsets, strays[0], "right") - 1
        raise ValueError(
            f"/{group}/{event}: has both {numbers[index]} and {column[strays[0]]} in event {index} "
            "of offsets; remove one of the two"
        )
    return numbers


def prepared(group: str, entry: Any) -> tuple[Table, Names] | None:
    """A table with dekko's column names, unless the library can take `entry` as it is."""
    if not hasattr(entry, "keys"):
        return None
    # A DataFrame may have the event in its index.
    levels = tuple(getattr(getattr(entry, "index", None), "names", ()))
    if (found := names_among(group, levels)) and found.event not in entry:
        entry = entry.reset_index()
    names = names_among(group, tuple(entry.keys()))
    if names is None:
        return None
    table = Table(entry)
    if names.event is not None and np.ndim(table[names.event]) == 0:
        names = names._replace(event=None)  # A label of the whole table.
    for name in names.renamed:
        if RENAMED[name] in table:
            raise ValueError(f"/{group}: has both {name} and {RENAMED[name]}; remove one")
        table[RENAMED[name]] = table.pop(name)
    if table.offsets is not None and not hasattr(table.offsets, "tolist"):
        table.offsets = np.asarray(table.offsets)
    return table, names


def by_event(
    data: Mapping[str, Any], groups: Sequence[str]
) -> tuple[Mapping[str, Any], Numbers | None]:
    """`data` with offsets for each of the `groups` that has an event column, and the numbers.

    The events are those of the first group, in the order of their first rows.
    """
    if not hasattr(data, "keys"):
        return data, None
    present = [group for group in groups if group in data]
    found = {group: pair for group in present if (pair := prepared(group, data[group]))}
    if not found:
        return data, None
    tables = {group: data[group] for group in present}
    numbers, is_split = None, False
    for group in present:
        table, (event, run, _) = found.get(group, (tables[group], Names(None, None, ())))
        if event is None or table.offsets is not None:
            if is_split and numbers is not None and (numbers[1:] < numbers[:-1]).any():
                raise ValueError(
                    f"/{group}: needs an event column in place of offsets, as the events of "
                    f"/{present[0]} are out of order"
                )
            if event is not None and group == present[0]:
                numbers = numbers_under_offsets(group, table, event)
        else:
            if group == present[0]:
                numbers, is_split = in_order_of_appearance(group, table, event, run), True
            if numbers is None or not is_split:
                raise ValueError(f"/{group}: needs offsets, as /{present[0]} does not go by number")
            table = split(group, table, event, numbers)
        if event is not None:
            # These have served, and an algorithm might take them for columns that it overlooks.
            for name in (event, run or event, "subentry"):
                table.pop(name, None)
        tables[group] = table
    return tables, numbers


def run_by_event(
    step: Step,
    data: Mapping[str, Any],
    groups: Sequence[str],
    run: Callable[[Mapping[str, Any], Sequence[str]], Data] | None = None,
) -> Data:
    """Runs a step on events. Their numbers, if they have any, go to the result's "events"."""
    tables, numbers = by_event(data, groups)
    if tables is not data:
        step.check_units(data, groups)  # Rows that have been sorted no longer state theirs.
    result = (run or step.run)(tables, groups)
    listed: Any = data.get("events")
    if numbers is None and hasattr(listed, "keys") and "number" in listed:
        lead = data[groups[0]]
        offsets = lead.offsets if isinstance(lead, Table) else lead.get("offsets")
        # A part of the events that were read no longer matches their list.
        if len(listed["number"]) == (1 if offsets is None else len(offsets) - 1):
            numbers = np.array(listed["number"], np.int64)
    return result if numbers is None else result.with_column("events", "number", numbers)
