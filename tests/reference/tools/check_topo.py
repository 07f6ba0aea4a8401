#!/usr/bin/env python3
"""Compare a `dekko cluster` output with an expected file.

Usage: check_topo.py OUT.h5 EXPECTED.h5

Clusters are paired by (event, lead_cell). Cell membership and every integer column must be equal,
and every float must lie within RTOL * |expected| + ATOL. A NaN in the expected file is not
compared. The rows must also be in the manual's order.
Exit status 0 passes, 1 fails; the last line gives the figure.
"""

import sys

import h5py
import numpy as np

Table = dict[str, np.ndarray]

RTOL = 2e-5
DEFAULT_ATOL = 2e-6
# Absolute slack, in the column's unit, for sums that cancel or that are tiny by nature.
ATOL = {
    **dict.fromkeys(("energy", "et", "eng_bad_cells", "mass"), 0.02),
    **dict.fromkeys(("center_x", "center_y", "center_z", "center_lambda", "second_time"), 2e-3),
    **dict.fromkeys(("second_r", "second_lambda", "time", "significance"), 1e-4),
    **dict.fromkeys(("first_eng_dens", "second_eng_dens"), 0.0),
    "weight": 1e-9,
}
ROW_KEY = {"clusters": None, "members": "cell", "cluster_samplings": "sampling"}


def read(file: h5py.File, name: str, columns: list[str]) -> Table:
    """Read a table and add each row's event number."""
    table = {column: file[name][column][()] for column in columns}
    counts = np.diff(table["offsets"])
    table["event"] = np.repeat(np.arange(len(counts)), counts)
    if any(
        len(values) != len(table["event"])
        for column, values in table.items()
        if column != "offsets"
    ):
        raise ValueError(f"{name}: column lengths disagree with offsets")
    return table


def identities(
    table: Table, clusters: Table, key: str | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each row's cluster, its key within the cluster, and whether the rows are in order."""
    event = table["event"]
    if key is None:
        lead, inner = table["lead_cell"], np.zeros_like(event)
        order = np.lexsort((lead, -table["et"], event))
    else:
        if (
            (table["cluster"] < 0) | (table["cluster"] >= np.diff(clusters["offsets"])[event])
        ).any():
            raise ValueError("cluster index out of range")
        lead, inner = (
            clusters["lead_cell"][clusters["offsets"][event] + table["cluster"]],
            table[key],
        )
        order = np.lexsort((inner, table["cluster"], event))
    return (
        (event << 32) + lead,
        inner.astype(np.int64),
        bool((order == np.arange(len(order))).all()),
    )


def differs(column: str, got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """Flag the rows whose value is out of tolerance."""
    if want.dtype.kind != "f":
        return got != want
    error = got.astype(float) - want
    if "phi" in column:
        error = np.where(np.abs(got) <= 3.1416, (error + np.pi) % (2 * np.pi) - np.pi, np.inf)
    return ~(np.abs(error) <= RTOL * np.abs(want) + ATOL.get(column, DEFAULT_ATOL)) & ~np.isnan(
        want
    )


def compare(out: h5py.File, expected: h5py.File) -> tuple[int, int, list[str]]:
    """The number of clusters that agree, the number in either file, and the problems found."""
    problems = (
        [] if out.attrs.get("dekko_format") == 1 else ["root attribute dekko_format is not 1"]
    )
    names = [name for name in ROW_KEY if name in expected]
    got, want = (
        {name: read(file, name, list(expected[name])) for name in names} for file in (out, expected)
    )
    wrong: set[int] = set()
    seen: set[int] = set()
    for name in names:
        if len(got[name]["offsets"]) != len(want[name]["offsets"]):
            raise ValueError(f"{name}: wrong number of events")
        *got_ids, ordered = identities(got[name], got["clusters"], ROW_KEY[name])
        *want_ids, _ = identities(want[name], want["clusters"], ROW_KEY[name])
        got_row, want_row = (
            {
                pair: row
                for row, pair in enumerate(zip(ids[0].tolist(), ids[1].tolist(), strict=True))
            }
            for ids in (got_ids, want_ids)
        )
        if not ordered or len(got_row) != len(got_ids[0]):
            problems.append(f"{name}: rows repeated or out of order")
        seen |= {pair[0] for pair in got_row.keys() | want_row.keys()}
        if unpaired := got_row.keys() ^ want_row.keys():
            wrong |= {pair[0] for pair in unpaired}
            identity, inner = min(unpaired)
            where = f"event {identity >> 32}, lead_cell {identity & 0xFFFFFFFF}, key {inner}"
            problems.append(f"{name}: {len(unpaired)} rows in one file only, first at {where}")
        common = [(got_row[pair], row) for pair, row in want_row.items() if pair in got_row]
        mine, theirs = np.array(common, dtype=np.int64).reshape(-1, 2).T
        for column in sorted(set(expected[name]) - {"offsets", "cluster"}):
            a, b = got[name][column][mine], want[name][column][theirs]
            if len(bad := np.flatnonzero(differs(column, a, b))):
                wrong |= set(want_ids[0][theirs[bad]].tolist())
                where = f"expected row {theirs[bad[0]]}: {a[bad[0]]} against {b[bad[0]]}"
                problems.append(f"{name}/{column}: {len(bad)} values differ, first at {where}")
    return len(seen - wrong), len(seen), problems


def main() -> int:
    if len(sys.argv) != 3:
        print(__doc__)
        return 1
    try:
        with h5py.File(sys.argv[1]) as out, h5py.File(sys.argv[2]) as expected:
            agreeing, total, problems = compare(out, expected)
    except (OSError, KeyError, ValueError) as error:
        print(f"{error}\nFAIL clusters_agreeing 0.000000")
        return 1
    print(
        *problems, f"{agreeing} of {total} clusters agree in cells, weights and moments", sep="\n"
    )
    share = agreeing / total if total else 1.0
    print(f"{'FAIL' if problems else 'PASS'} clusters_agreeing {share:.6f}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
