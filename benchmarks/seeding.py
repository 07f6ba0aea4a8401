#!/usr/bin/env python3
"""Time seeding on the pile-up-200 cases against its targets. Exits with 1 if one is missed.

On a CPU build, ACTS is timed in the same run if benchmarks/build-acts has been run.
"""

import gzip
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from harness import MIB, ROOT, Driver, Results, argument_parser

SPEED_UP_TARGETS = {"pu200_pixel": 5, "pu200_odd": 2, "pu200_itk": 2, "pu200_full": 2}
# Copies of pu200_pixel: milliseconds an event for traccc's CUDA code on an H100, and the target.
H100_TARGETS = {1: (3.94, 0.7), 16: (1.57, 0.25)}
ROUNDS = 3


def case_arguments(case: Path) -> list[str | Path]:
    source = next(
        path for path in case.iterdir() if path.name.endswith(("input.h5", "hits.csv.gz"))
    )
    return ["seed", source, "--config", case / "options.toml"]


def read_points(source: Path) -> np.ndarray:
    """Rows of x, y, z, variance_r, variance_z."""
    names = ("x", "y", "z", "variance_r", "variance_z")
    if source.suffix == ".h5":
        with h5py.File(source) as file:
            return np.column_stack([file["spacepoints"][name][:] for name in names])
    with gzip.open(source, "rt") as text:
        hits = np.genfromtxt(text, delimiter=",", names=True)
    return np.column_stack([hits["x"], hits["y"], hits["z"], np.zeros((len(hits), 2))])


class Acts:
    """ACTS on the same points, with the options that dekko recorded in its output."""

    def __init__(self, program: Path, driver: Driver, case: Path, folder: Path) -> None:
        arguments = case_arguments(case)
        output = folder / "out.h5"
        subprocess.run([driver.path, *arguments, "--quiet", "-o", output], check=True)
        with h5py.File(output) as file:
            self.expected_seeds = len(file["seeds/middle"])
            lines = [
                " ".join([name, *(str(float(item)) for item in np.ravel(value))])
                for name, value in file.attrs.items()
                if not isinstance(value, str)
            ]
        (folder / "options").write_text("\n".join(lines))
        read_points(Path(arguments[1])).astype(np.float32).tofile(folder / "points")
        self.command = [program, folder / "options", folder / "points"]

    def median_ms(self, runs: int) -> float:
        seeds, *times = subprocess.check_output([*self.command, str(runs)], text=True).split()
        if int(seeds) != self.expected_seeds:
            raise RuntimeError(f"ACTS found {seeds} seeds, and dekko {self.expected_seeds}")
        return statistics.median(map(float, times))


def time_one_thread(results: Results, driver: Driver, case: Path, program: Path) -> None:
    """Takes turns with ACTS, and keeps each side's best round, as other load only slows."""
    runs = 1 if case.name == "pu200_full" else 3
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        acts = Acts(program, driver, case, Path(folder)) if program.exists() else None
        for _ in range(ROUNDS):
            report = driver.bench(*case_arguments(case), f"--repeats={runs}", threads=1)
            ours.append(report["median_ms"])
            if acts:
                theirs.append(acts.median_ms(runs))
    work, target = f"{case.name}, one thread", SPEED_UP_TARGETS[case.name]
    if not theirs:
        results.add(work, f"{min(ours):.0f} ms", "ACTS not built", f"{target}x")
        return
    ratio = min(theirs) / min(ours)
    peer = f"ACTS {min(theirs):.0f} ms"
    results.add(work, f"{min(ours):.0f} ms, {ratio:.1f}x", peer, f"{target}x", ratio >= target)


def time_cpu(results: Results, driver: Driver, cases: Path, program: Path) -> None:
    for name in SPEED_UP_TARGETS:
        time_one_thread(results, driver, cases / name, program)
    report = driver.bench(*case_arguments(cases / "pu200_pixel"))
    results.add(f"pu200_pixel, {report['threads']} threads", f"{report['median_ms']:.1f} ms")


def time_gpu(results: Results, driver: Driver, cases: Path) -> None:
    for name in SPEED_UP_TARGETS:
        for copies, (traccc, target) in H100_TARGETS.items():
            report = driver.bench(*case_arguments(cases / name), f"--copies={copies}")
            each = report["median_ms"] / copies
            work, ours = f"{name}, batch of {copies}", f"{each:.3f} ms an event"
            if name == "pu200_pixel" and "H100" in report["device"]:
                results.add(
                    work, ours, f"traccc {traccc} ms (stated)", f"{target} ms", each <= target
                )
            else:
                results.add(work, ours)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--acts", type=Path, default=ROOT / "build/acts/acts_seed")
    args = parser.parse_args()
    driver, cases = Driver(args.dekko), args.cases / "seeding"
    results = Results(driver)
    full = case_arguments(cases / "pu200_full")
    # First, while this process is small: a child's peak starts from its parent's.
    resident = driver.peak_resident_mib(*full)
    if driver.on_gpu():
        time_gpu(results, driver, cases)
        resident += driver.bench(*full, "--repeats=1")["peak_bytes"] / MIB
    else:
        time_cpu(results, driver, cases, args.acts)
    results.add("pu200_full, peak memory", f"{resident:.0f} MiB", "", "1 GiB", resident <= 1024)
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
