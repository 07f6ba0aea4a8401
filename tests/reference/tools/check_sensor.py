#!/usr/bin/env python3
"""Compare a `dekko sensor` output with a case's expected file: check_sensor.py OUT.h5 EXPECTED.h5.

Images, flags and frame tallies must be equal. Large cases store one CRC-32 per image row instead of
the image. EMVA 1288 results must agree to RTOL, and with the simulated sensor's true values where
given.
"""

import sys
import zlib

import h5py
import numpy as np

# The reference fits iteratively; closed-form fits differ from it by at most 2e-9 on these cases.
RTOL = 1e-6
IMAGE_TYPES = {"codes": np.dtype("<u2"), "counts": np.dtype("<u4"), "flags": np.dtype("u1")}


def differing_rows(image: h5py.Dataset, digests: h5py.Dataset, dtype: np.dtype) -> np.ndarray:
    """Mark the [frame, row] pairs whose little-endian bytes have another CRC-32."""
    found = [[zlib.crc32(row.tobytes()) for row in frame.astype(dtype)] for frame in image]
    return np.array(found, dtype=np.uint32) != digests[()]


def compare(out: h5py.File, name: str, want: h5py.Dataset) -> np.ndarray:
    """Mark the entries of one expected dataset that the output misses."""
    group, _, leaf = name.rpartition("/")
    source = {"row_crc32": leaf, "truth": f"emva/{leaf}"}.get(group, name)
    # The reference implementation has no high-pass filter; truth judges the filtered figures.
    got = out.get(f"{source}_unfiltered", out.get(source)) if group == "emva" else out.get(source)
    if not isinstance(got, h5py.Dataset):
        raise ValueError(f"/{source} is missing")
    shape = (*want.shape, int(want.parent.attrs["columns"])) if group == "row_crc32" else want.shape
    if got.shape != shape:
        raise ValueError(f"/{source} has shape {got.shape}, expected {shape}")
    dtype = IMAGE_TYPES.get(source, want.dtype)
    if got.dtype.newbyteorder("<") != dtype:
        raise ValueError(f"/{source} has type {got.dtype}, expected {dtype}")
    if group == "row_crc32":
        return differing_rows(got, want, dtype)
    if dtype.kind == "f":
        rtol = float(want.attrs.get("rtol", RTOL))
        return ~np.isclose(got[()], want[()], rtol=rtol, atol=0.0, equal_nan=True)
    return got[()] != want[()]


def main(out_path: str, expected_path: str) -> int:
    wrong = total = 0
    with h5py.File(out_path, "r") as out, h5py.File(expected_path, "r") as expected:
        if out.attrs.get("dekko_format") != 1:
            raise ValueError("root attribute dekko_format is not 1")
        names: list[str] = []
        expected.visit(names.append)
        for name in names:
            if not isinstance(expected[name], h5py.Dataset):
                continue
            bad = compare(out, name, expected[name])
            wrong += int(bad.sum())
            total += bad.size
            if bad.any():
                print(
                    f"/{name}: {bad.sum()} of {bad.size} differ, "
                    f"first at {np.argwhere(bad)[0].tolist()}"
                )
    print(f"{'FAIL' if wrong else 'PASS'} {wrong} of {total} values differ")
    return 1 if wrong else 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        sys.exit(main(sys.argv[1], sys.argv[2]))
    except (OSError, ValueError) as error:
        print(f"FAIL {error}")
        sys.exit(1)
