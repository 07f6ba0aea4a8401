#!/usr/bin/env python3
"""Compare `dekko segments` output with an expected file: check_muon.py OUT.h5 EXPECTED.h5."""

from __future__ import annotations

import sys

import h5py
import numpy as np

Table = dict[str, np.ndarray]

PARAMETERS = ("y0", "tan_beta", "x0", "tan_alpha", "t0")
MIN_SAME_BUCKETS = (
    0.9  # of those with one segment: in the others, a better choice of x hits is welcome
)
MAX_SHIFT_SIGMA = 0.02
MAX_COVARIANCE_ERROR = 0.01
MAX_CHI2_ERROR = 0.01
MAX_RESIDUAL_ERROR = 0.005  # mm
MAX_EFFICIENCY_LOSS = 0.003  # against ACTS's seeder and fitter
MAX_LOSS_TO_PLAIN = 0.01  # against the expected segments


def read(file: h5py.File, name: str) -> Table:
    return {column: data[()] for column, data in file[name].items()}


def check_offsets(table: Table, name: str, groups: int) -> None:
    offsets = table["offsets"]
    if len(offsets) != groups + 1 or offsets[0] != 0 or np.any(np.diff(offsets) < 0):
        raise ValueError(f"/{name}/offsets does not delimit {groups} groups")
    if any(len(data) != offsets[-1] for column, data in table.items() if column != "offsets"):
        raise ValueError(f"/{name} has a column whose length is not offsets[-1]")


def rows_by_bucket(table: Table) -> dict[tuple[int, int], list[int]]:
    events = np.repeat(np.arange(len(table["offsets"]) - 1), np.diff(table["offsets"]))
    keys = list(zip(events.tolist(), table["bucket"].tolist(), strict=True))
    if keys != sorted(keys):
        raise ValueError("rows are not ordered by bucket")
    rows: dict[tuple[int, int], list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return rows


def hit_rows(hits: Table, segment: int) -> range:
    return range(hits["offsets"][segment], hits["offsets"][segment + 1])


def hit_lists(hits: Table, segments: list[int]) -> list[list[tuple[int, int]]]:
    return [
        [(hits["space_point"][h], hits["side"][h]) for h in hit_rows(hits, s)] for s in segments
    ]


def efficiency_and_fakes(segments: Table, truth: Table) -> tuple[float, int]:
    muons = rows_by_bucket(truth)
    found = np.zeros(len(truth["y0"]), dtype=bool)
    fakes = 0
    for key, rows in rows_by_bucket(segments).items():
        near = np.array(muons.get(key, []), dtype=int)
        slope = truth["tan_beta"][near]
        for row in rows:
            distance = np.abs(segments["y0"][row] - truth["y0"][near]) / np.hypot(1, slope)
            angle = np.abs(np.arctan(segments["tan_beta"][row]) - np.arctan(slope))
            match = (distance < 1) & (angle < 0.005)
            found[near[match]] = True
            fakes += not match.any()
    return float(found.mean()), fakes


def largest(values: np.ndarray) -> float:
    return float(np.max(np.nan_to_num(np.abs(values), nan=np.inf), initial=0))


def fit_errors(got: Table, want: Table) -> dict[str, tuple[float, float]]:
    """Worst deviation and its limit for each quantity, over segments with equal hits."""
    sigma = [np.sqrt(want[f"cov_{i}{i}"]) + 1e-12 for i in range(5)]
    shift = [(got[name] - want[name]) / sigma[i] for i, name in enumerate(PARAMETERS)]
    covariance = [
        (got[f"cov_{i}{j}"] - want[f"cov_{i}{j}"]) / (sigma[i] * sigma[j])
        for i in range(5)
        for j in range(i, 5)
    ]
    slopes = np.tan(got["theta"]) * np.exp(1j * got["phi"]) - (
        got["tan_alpha"] + 1j * got["tan_beta"]
    )
    counts = [got[name] != want[name] for name in ("ndf", "fitted", "n_layers")]
    return {
        "parameter shift / sigma": (largest(np.array(shift)), MAX_SHIFT_SIGMA),
        "covariance error": (largest(np.array(covariance)), MAX_COVARIANCE_ERROR),
        "chi2 error": (largest(got["chi2"] - want["chi2"]), MAX_CHI2_ERROR),
        "theta and phi against slopes": (largest(slopes), 1e-9),
        "wrong ndf, fitted or n_layers": (float(np.sum(counts)), 0),
    }


def wrong_point_columns(out: h5py.File, expected: h5py.File) -> list[str]:
    wrong = []
    for name in ("space_points", "buckets", "events"):
        for column, want in (read(expected, name) if name in expected else {}).items():
            got = out[name][column][()]
            tolerance = 1e-12 if want.dtype.kind == "f" else 0
            if got.shape != want.shape or not np.allclose(got, want, rtol=0, atol=tolerance):
                wrong.append(f"/{name}/{column}")
    return wrong


def compare(out: h5py.File, expected: h5py.File) -> tuple[bool, str]:
    if out.attrs["dekko_format"] != 1:
        raise ValueError("dekko_format is not 1")
    got, want = read(out, "segments"), read(expected, "segments")
    got_hits, want_hits = read(out, "segment_hits"), read(expected, "segment_hits")
    check_offsets(got, "segments", len(want["offsets"]) - 1)
    check_offsets(got_hits, "segment_hits", len(got["bucket"]))

    got_rows, want_rows = rows_by_bucket(got), rows_by_bucket(want)
    buckets = sorted(got_rows.keys() | want_rows.keys())
    same = [
        b
        for b in buckets
        if hit_lists(got_hits, got_rows.get(b, [])) == hit_lists(want_hits, want_rows.get(b, []))
    ]
    simple = {b for b in buckets if len(want_rows.get(b, [])) <= 1}
    agreement = len(simple & set(same)) / len(simple) if simple else 1.0
    print("first differing (event, bucket):", sorted(set(buckets) - set(same))[:8])

    mine, theirs = ([row for b in same for row in rows[b]] for rows in (got_rows, want_rows))
    errors = fit_errors(
        {c: v[mine] for c, v in got.items() if c != "offsets"},
        {c: v[theirs] for c, v in want.items() if c != "offsets"},
    )
    my_hits = [h for s in mine for h in hit_rows(got_hits, s)]
    their_hits = [h for s in theirs for h in hit_rows(want_hits, s)]
    for column, limit in (("residual", MAX_RESIDUAL_ERROR), ("chi2", MAX_CHI2_ERROR)):
        errors[f"hit {column} error"] = (
            largest(got_hits[column][my_hits] - want_hits[column][their_hits]),
            limit,
        )
    for name, (value, limit) in errors.items():
        print(f"{name}: {value:.3g} (limit {limit:g})")
    wrong = wrong_point_columns(out, expected)
    if wrong:
        print("wrong columns:", *wrong)

    truth = read(expected, "truth")
    efficiency, fakes = efficiency_and_fakes(got, truth)
    acts_efficiency, acts_fakes = efficiency_and_fakes(read(expected, "acts_chain"), truth)
    plain_efficiency, plain_fakes = efficiency_and_fakes(want, truth)
    passed = (
        agreement >= MIN_SAME_BUCKETS
        and all(value <= limit for value, limit in errors.values())
        and not wrong
        and efficiency >= acts_efficiency - MAX_EFFICIENCY_LOSS
        and efficiency >= plain_efficiency - MAX_LOSS_TO_PLAIN
        and fakes <= 1.1 * plain_fakes + 2
    )
    return passed, (
        f"efficiency {efficiency:.4f} (ACTS {acts_efficiency:.4f}), "
        f"fakes {fakes} (ACTS {acts_fakes}), "
        f"same buckets {agreement:.4f}"
    )


def main() -> int:
    if len(sys.argv) != 3:
        print(__doc__)
        return 1
    try:
        with h5py.File(sys.argv[1], "r") as out, h5py.File(sys.argv[2], "r") as expected:
            passed, figure = compare(out, expected)
    except (OSError, KeyError, ValueError) as error:
        passed, figure = False, f"unreadable or malformed ({error}), same buckets 0"
    print("PASS" if passed else "FAIL", figure)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
