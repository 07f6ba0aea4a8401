#!/usr/bin/env python3
"""Compare a `dekko integrate` output with a case's expected file.

Usage: check_bragg.py OUT.h5 EXPECTED.h5

/peer (DIALS) and /truth (simulation) judge, through the statistics listed in the root attribute
`checks`. /model, a plain implementation, fixes only the rows and their order: how far its values
agree is printed, and a better method may depart from them.
"""

import json
import sys
from collections.abc import Callable

import h5py
import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.float64]
Table = dict[str, Column]
KEY = ("event", "h", "k", "l", "entering")
MOST_UNMATCHED = 0.1


def read(group: h5py.Group) -> Table:
    table = {name: np.asarray(group[name], dtype=np.float64) for name in group}
    counts = np.diff(table.pop("offsets")).astype(np.int64)
    table["event"] = np.repeat(np.arange(len(counts), dtype=np.float64), counts)
    if len({len(column) for column in table.values()}) != 1:
        raise ValueError(f"columns of {group.name} differ in length")
    return table


def align(out: Table, ref: Table) -> Table:
    """Output rows in the order of `ref`; NaN where the output lacks the row."""
    where = {key: row for row, key in enumerate(zip(*(out[c] for c in KEY), strict=True))}
    rows = [where.get(key, -1) for key in zip(*(ref[c] for c in KEY), strict=True)]
    aligned = {name: np.append(column, np.nan)[rows] for name, column in out.items()}
    aligned["row"] = np.where(np.array(rows) < 0, np.nan, rows)
    return aligned


def rms(values: Column) -> float:
    return float(np.sqrt(np.mean(values**2)))


# Arguments: output value, reference value, output variance, output summation intensity.
STATISTICS: dict[str, Callable[[Column, Column, Column, Column], float]] = {
    "max_diff": lambda a, b, v, s: float(np.abs(a - b).max()),
    "cc": lambda a, b, v, s: float(np.corrcoef(a, b)[0, 1]),
    "r_factor": lambda a, b, v, s: float(np.abs(a - b).sum() / np.abs(b).sum()),
    "sum_ratio": lambda a, b, v, s: float(a.sum() / b.sum()),
    "median_ratio": lambda a, b, v, s: float(np.median(a / b)),
    "rms_error": lambda a, b, v, s: rms(a - b),
    "bias": lambda a, b, v, s: float((a - b).mean() / np.sqrt(v.mean())),
    "pull": lambda a, b, v, s: rms(a - b) / float(np.sqrt(v.mean())),
    "robust_pull": lambda a, b, v, s: 1.4826 * float(np.median(np.abs(a - b) / np.sqrt(v))),
    "gain": lambda a, b, v, s: rms((s - b)[np.isfinite(s)]) / rms((a - b)[np.isfinite(s)]),
}


def statistic(out: Table, ref: Table, stat: str, select: str, column: str, against: str) -> float:
    chosen = ref[select] > 0
    value = out["i_prf"] / out["partiality"] if column == "i_prf_full" else out[column]
    used = chosen & np.isfinite(value)
    if stat == "found":
        return float(used.sum() / chosen.sum())
    if not used.any():
        return float("nan")
    variance = out["var_sum" if column == "i_sum" else "var_prf"]
    return STATISTICS[stat](value[used], ref[against][used], variance[used], out["i_sum"][used])


def has_the_rows(out: Table, model: Table) -> bool:
    """Rows are in order, and the same but for a few at a scan's ends."""
    rows = align(out, model)["row"]
    rows = rows[np.isfinite(rows)]
    unmatched = len(out["h"]) + len(model["h"]) - 2 * len(rows)
    good = not (np.diff(rows) <= 0).any() and unmatched <= MOST_UNMATCHED * len(rows)
    if not good:
        print(f"FAIL rows out of order, or too many missing or extra ({unmatched})")
    return good


def model_agreement(out: Table, model: Table) -> float:
    """Share of rows whose values agree."""
    got = align(out, model)
    limits: Table = {}
    for name in ("frame_begin", "frame_end", "flags", "n_signal", "n_background"):
        limits[name] = np.zeros_like(model[name])
    for name in ("background", "mass", "partiality", "var_sum", "var_prf"):
        limits[name] = 1e-3 * np.abs(model[name]) + 1e-6
    for kind in ("sum", "prf"):
        limits[f"i_{kind}"] = 0.01 * np.sqrt(model[f"var_{kind}"]) + 1e-4 * np.abs(
            model[f"i_{kind}"]
        )
    agree = np.ones(len(model["h"]), dtype=bool)
    for name, limit in limits.items():
        same = (np.abs(got[name] - model[name]) <= limit) | (
            np.isnan(got[name]) & np.isnan(model[name])
        )
        if not same.all():
            print(f"model: {name} differs in {(~same).sum()} rows, first at row {np.argmin(same)}")
        agree &= same
    return float(agree.mean())


def check(out_path: str, expected_path: str) -> bool:
    with h5py.File(out_path) as file:
        if file.attrs["dekko_format"] != 1:
            raise ValueError("dekko_format is not 1")
        out = read(file["reflections"])
    with h5py.File(expected_path) as file:
        tables = {name: read(file[name]) for name in ("model", "peer", "truth") if name in file}
        checks = json.loads(file.attrs["checks"])
    aligned = {name: align(out, table) for name, table in tables.items()}
    passed = 0
    for name, select, column, against, stat, low, high in checks:
        value = statistic(aligned[name], tables[name], stat, select, column, against)
        good = low <= value <= high
        passed += good
        label = f"{name} {select}: {stat} of {column}" + (f" against {against}" if against else "")
        print(f"{'ok  ' if good else 'FAIL'} {label} = {value:.5g} [{low:g}, {high:g}]")
    agreement = model_agreement(out, tables["model"])
    good = passed == len(checks) and has_the_rows(out, tables["model"])
    verdict = "PASS" if good else "FAIL"
    print(f"{verdict} checks {passed}/{len(checks)} model_agreement {agreement:.4f}")
    return good


def main() -> int:
    paths = sys.argv[1:]
    if len(paths) != 2:
        print(__doc__)
        return 1
    try:
        return 0 if check(paths[0], paths[1]) else 1
    except (OSError, KeyError, ValueError) as error:
        print(f"FAIL unreadable file: {error}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
