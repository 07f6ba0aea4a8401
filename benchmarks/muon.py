#!/usr/bin/env python3
"""Time segment finding on the muon cases against its targets. Exits with 1 if one is missed.

The figures of ACTS's muon seeder and fitter are stated, not measured here. They are scaled by the
time that ACTS's track seeder takes in the same run, if benchmarks/build-acts has been run.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
from harness import ROOT, Driver, Results, argument_parser

from seeding import Acts
from topo import ACTS_MS

# Microseconds a bucket for ACTS, on a core where its track seeder takes ACTS_MS, and the speed-up.
CPU_TARGETS = {
    "clean": (35, 5),
    "noise": (97, 10),
    "two-muons": (118, 12),
    "t0": (352, 5),
    "shower": (44_000, 3),
}
H100_MILLION_BUCKETS_A_SECOND = {"noise": 25, "two-muons": 24}
COPIES = 100
ROUNDS = 3


def bucket_microseconds(
    driver: Driver, case: Path, copies: int = 1, threads: int | None = None
) -> float:
    arguments = ["segments", case / "input.h5", "--config", case / "options.toml"]
    report = driver.bench(
        *map(str, arguments), f"--copies={copies}", "--repeats=9", threads=threads
    )
    with h5py.File(case / "input.h5") as file:
        return float(1000 * report["median_ms"] / (copies * len(file["buckets/start"])))


def time_cpu(results: Results, driver: Driver, cases: Path, acts: Acts | None) -> None:
    """Takes turns with ACTS, and keeps each side's best round."""
    rounds = [
        {name: bucket_microseconds(driver, cases / name, threads=1) for name in CPU_TARGETS}
        | {"acts": acts.median_ms(1) if acts else ACTS_MS}
        for _ in range(ROUNDS)
    ]
    best = {name: min(times[name] for times in rounds) for name in rounds[0]}
    results.add("ACTS on pu200_pixel", "", f"{best['acts']:.0f} ms" if acts else "not built")
    for name, (stated, speed_up) in CPU_TARGETS.items():
        peer = stated * best["acts"] / ACTS_MS
        results.add(
            f"{name}, one thread",
            f"{best[name]:.1f} µs a bucket, {peer / best[name]:.1f} x",
            f"ACTS {peer:.0f} µs (stated{', scaled' if acts else ''})",
            f"{speed_up} x",
            peer >= speed_up * best[name] if acts else None,
        )
    each = bucket_microseconds(driver, cases / "noise", copies=10)
    results.add("noise, all threads", f"{each:.2f} µs a bucket")


def time_gpu(results: Results, driver: Driver, cases: Path) -> None:
    for name in CPU_TARGETS:
        rate = 1e6 / bucket_microseconds(driver, cases / name, COPIES)
        on_h100 = "H100" in driver.info()["device"]
        target = H100_MILLION_BUCKETS_A_SECOND.get(name) if on_h100 else None
        results.add(
            f"{name}, {COPIES} copies in a batch",
            f"{rate / 1e6:.3g} million buckets/s",
            target=f"{target} million" if target else "",
            met=rate >= 1e6 * target if target else None,
        )


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--acts", type=Path, default=ROOT / "build/acts/acts_seed")
    args = parser.parse_args()
    driver, cases = Driver(args.dekko), args.cases / "muon"
    results = Results(driver)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if driver.on_gpu():
            time_gpu(results, driver, cases)
        else:
            yardstick = args.cases / "seeding/pu200_pixel"
            acts = Acts(args.acts, driver, yardstick, folder) if args.acts.exists() else None
            time_cpu(results, driver, cases, acts)
        many = folder / "many.h5"
        simulate = ["simulate", "muon", "--events=4000", "--occupancy=0.1", "--quiet"]
        subprocess.run([str(driver.path), *simulate, "-o", str(many)], check=True)
        resident = driver.peak_resident_mib("segments", many)
    work = "200,000 simulated buckets, peak host memory"
    results.add(work, f"{resident:.0f} MiB", "", "1 GiB", resident <= 1024)
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
