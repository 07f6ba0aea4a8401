#!/usr/bin/env python3
"""Compare a `dekko seed` output with an expected file: check_seeding.py OUT.h5 EXPECTED.h5.

Seeds, weights, z_vertex and counters must be equal; track parameters agree to float32 rounding.
A seed may name another bottom or top point than the expected one (a twin) only when the expected
file's `coincident` table puts both at one position: ACTS orders such points arbitrarily.
"""

import sys

import h5py
import numpy as np

INDICES = ("bottom", "middle", "top")
VALUES = ("weight", "z_vertex", "phi", "theta", "q_over_p", "pt")
TOLERANCE = 1e-6
Seeds = dict[tuple[int, ...], np.ndarray]


def read_seeds(file: h5py.File) -> Seeds:
    """Map (event, bottom, middle, top) to the seed's values, checking layout and row order."""
    group = file["seeds"]
    offsets = group["offsets"][:]
    event = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    if offsets[0] != 0 or any(group[name].shape != event.shape for name in INDICES + VALUES):
        raise ValueError("column lengths do not match offsets")
    if any("units" not in group[name].attrs for name in VALUES[1:]):
        raise ValueError("a physical column has no units attribute")
    bottom, middle, top = (group[name][:] for name in INDICES)
    values = np.column_stack([group[name][:].astype(np.float64) for name in VALUES])
    if (np.lexsort((top, bottom, -values[:, 0], middle, event)) != np.arange(len(event))).any():
        raise ValueError("rows are not ordered by middle, falling weight, bottom, top")
    values[:, 5] = 1 / values[:, 5]  # a straight seed has infinite pt
    seeds = dict(
        zip(map(tuple, np.column_stack((event, bottom, middle, top)).tolist()), values, strict=True)
    )
    if len(seeds) != len(event):
        raise ValueError("a seed appears twice")
    return seeds


def agree(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """Whether each row of values matches."""
    error = np.abs(got - want)
    error[..., 2] = np.minimum(error[..., 2], np.abs(error[..., 2] - 2 * np.pi))
    limit = np.zeros_like(want)
    limit[..., 2:4] = TOLERANCE
    limit[..., 4:] = TOLERANCE * np.abs(want[..., 4:]) + 1e-9
    return (error <= limit).all(axis=-1)


def compare(out: h5py.File, expected: h5py.File) -> tuple[list[str], str]:
    """Return the problems found and the summary figure."""
    problems = []
    if out.attrs.get("dekko_format") != 1:
        problems.append("dekko_format is not 1")
    if len(out["seeds/offsets"]) != len(expected["seeds/offsets"]):
        problems.append("number of events differs")
    for group in ("events", "quality", "spacepoints"):
        for name, want_column in expected.get(group, {}).items():
            path = f"{group}/{name}"
            if path not in out or not np.array_equal(out[path][:], want_column[:]):
                problems.append(f"{path} is missing or differs")
    got, want = read_seeds(out), read_seeds(expected)
    common = [key for key in want if key in got]
    good = agree(*(np.array([s[key] for key in common]).reshape(-1, 6) for s in (got, want)))
    if not good.all():
        key = common[int(np.argmin(good))]
        problems.append(
            f"values differ in {(~good).sum()} seeds (last digits only: fused "
            f"multiply-add or operation order), first {key}: {got[key]} vs {want[key]}"
        )
    rows = zip(
        *(expected["coincident"][name][:].tolist() for name in ("event", "point", "first")),
        strict=True,
    )
    first = {(event, point): lowest for event, point, lowest in rows}

    def place(key: tuple[int, ...]) -> tuple[int, ...]:
        event, bottom, middle, top = key
        return event, first.get((event, bottom), bottom), middle, first.get((event, top), top)

    extra: dict[tuple[int, ...], list[tuple[int, ...]]] = {}
    for key in got.keys() - want.keys():
        extra.setdefault(place(key), []).append(key)
    missing, twins = [], 0
    for key in sorted(want.keys() - got.keys()):
        others = extra.get(place(key), [])
        twin = next((other for other in others if agree(got[other], want[key])), None)
        if twin is None:
            missing.append(key)
        else:
            others.remove(twin)
            twins += 1
    surplus = sorted(key for keys in extra.values() for key in keys)
    for label, keys in (("missing", missing), ("extra", surplus)):
        if keys:
            problems.append(
                f"{len(keys)} {label} seeds, first (event, bottom, middle, top) {keys[0]}"
            )
    return (
        problems,
        f"{good.sum() + twins}/{len(want)} seeds match, {len(surplus)} extra, {twins} twins",
    )


def main() -> int:
    if len(sys.argv) != 3:
        print("usage: check_seeding.py OUT.h5 EXPECTED.h5")
        return 1
    try:
        with h5py.File(sys.argv[1], "r") as out, h5py.File(sys.argv[2], "r") as expected:
            problems, figure = compare(out, expected)
    except (OSError, KeyError, ValueError) as error:
        problems, figure = [str(error)], "malformed file"
    for problem in problems:
        print(problem)
    print("FAIL" if problems else "PASS", figure)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
