#!/usr/bin/env python3
"""Time seeding on the pile-up-200 cases against its targets. Exits with 1 if one is missed.

On a CPU build, ACTS is timed in the same run: 45.5.1 if benchmarks/build-acts has been run, and
48.1, for the time cuts, if this Python has pyacts.
"""

import functools
import gzip
import runpy
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from harness import MIB, ROOT, Driver, Results, argument_parser

SPEED_UP_TARGETS = {"pu200_pixel": 10, "pu200_odd": 7, "pu200_itk": 7, "pu200_full": 6}
CASES = list(SPEED_UP_TARGETS)
# The simulator's flags at pile-up 200, and the option file. Noise fills the strips of the last to
# 100,000 points.
SIMULATED = {
    "timed_pixel": ("--time-resolution 0.03", "trackml-pixel"),
    "timed_odd": ("--time-resolution 0.03", "odd"),
    "strips": ("--strips", "itk-strip"),
    "busy_strips": ("--strips --noise-fraction 2.2", "itk-strip"),
}
SPEED_UP_TARGETS |= dict.fromkeys(SIMULATED, 5)
TIME_CUTS = {"doublet-time-sigmas": 5, "triplet-time-chi2": 15}
# Milliseconds an event on an H100, by case and by the events of a batch. traccc's are stated.
H100_TARGETS = {
    ("pu200_pixel", 1): 0.28,
    ("pu200_pixel", 16): 0.14,
    ("pu200_odd", 1): 0.70,
    ("pu200_itk", 1): 0.36,
    ("pu200_full", 1): 2.0,
}
TRACCC = {("pu200_pixel", 1): 3.94, ("pu200_pixel", 16): 1.57}
ROUNDS = 10

STRIP_VECTORS = ("strip_center", "outer_strip", "inner_strip", "strip_separation")
STRIP_COLUMNS = [f"{vector}_{axis}" for vector in STRIP_VECTORS for axis in "xyz"]
SEED = np.dtype(
    [("bottom", "u4"), ("middle", "u4"), ("top", "u4"), ("weight", "f4"), ("z_vertex", "f4")]
)
Arguments = list[str | Path]
Seeds = set[tuple[int, int, int, float, float]]


def case_arguments(case: Path) -> Arguments:
    source = next(
        path for path in case.iterdir() if path.name.endswith(("input.h5", "hits.csv.gz"))
    )
    return ["seed", source, "--config", case / "options.toml"]


def read_points(source: Path, more: Sequence[str] = ()) -> np.ndarray:
    """Rows of x, y, z, variance_r, variance_z and `more`."""
    names = ("x", "y", "z", "variance_r", "variance_z", *more)
    if source.suffix == ".h5":
        with h5py.File(source) as file:
            return np.column_stack([file["spacepoints"][name][:] for name in names])
    with gzip.open(source, "rt") as text:
        hits = np.genfromtxt(text, delimiter=",", names=True)
    return np.column_stack([hits["x"], hits["y"], hits["z"], np.zeros((len(hits), 2))])


def run_dekko(driver: Driver, arguments: Arguments, folder: Path) -> tuple[Seeds, dict[str, Any]]:
    """The seeds, and the options that dekko recorded in its output."""
    output = folder / "out.h5"
    subprocess.run([driver.path, *arguments, "--quiet", "-o", output], check=True)
    with h5py.File(output) as file:
        columns = [file["seeds"][name][:].tolist() for name in SEED.names or ()]
        return set(zip(*columns, strict=True)), dict(file.attrs)


class Peer(Protocol):
    ours: Seeds
    theirs: Seeds

    def median_ms(self, runs: int) -> float: ...


class Acts:
    """ACTS 45.5.1, through the driver in benchmarks/acts, on a case or on dekko's arguments."""

    def __init__(self, program: Path, driver: Driver, job: Path | Arguments, folder: Path) -> None:
        arguments = case_arguments(job) if isinstance(job, Path) else job
        self.ours, options = run_dekko(driver, arguments, folder)
        lines = [
            " ".join([name, *(str(float(item)) for item in np.ravel(value))])
            for name, value in options.items()
            if not isinstance(value, str)
        ]
        (folder / "options").write_text("\n".join(lines))
        points = read_points(Path(arguments[1]), STRIP_COLUMNS if options["strips"] else ())
        points.astype(np.float32).tofile(folder / "points")
        self.command = [program, folder / "options", folder / "points"]
        subprocess.check_output([*self.command, "0", folder / "seeds"])
        self.theirs: Seeds = set(np.fromfile(folder / "seeds", SEED).tolist())

    def median_ms(self, runs: int) -> float:
        _, *times = subprocess.check_output([*self.command, str(runs)], text=True).split()
        return statistics.median(map(float, times))


class PyActs:
    """ACTS 48.1, which has the time cuts, through the tests' judge."""

    def __init__(self, driver: Driver, arguments: Arguments, folder: Path) -> None:
        self.ours, recorded = run_dekko(driver, arguments, folder)
        options = tomllib.loads(Path(arguments[3]).read_text())["seed"]
        options |= {name: float(recorded[name]) for name in TIME_CUTS}
        points = read_points(Path(arguments[1]), ("t", "variance_t"))
        judge = runpy.run_path(str(ROOT / "tests/seeding/acts_judge.py"))
        # The first event warms it up.
        self.run = functools.partial(judge["timed_seeds_of"], [points, points], options)
        self.theirs: Seeds = {(*key, *values) for key, values in self.run()[0][0].items()}

    def median_ms(self, runs: int) -> float:
        return float(1000 * statistics.median(self.run()[1] for _ in range(runs)))


def has_pyacts() -> bool:
    """Without it, the folder benchmarks/acts passes for a package of that name."""
    return find_spec("acts.examples") is not None


def time_one_thread(
    results: Results, driver: Driver, name: str, arguments: Arguments, acts: Peer | None
) -> None:
    """Takes turns with ACTS, and keeps each side's best round, as other load only slows."""
    runs = 1 if name == "pu200_full" else 3
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(driver.bench(*arguments, f"--repeats={runs}", threads=1)["median_ms"])
        if acts:
            theirs.append(acts.median_ms(runs))
    work, target = f"{name}, one thread", SPEED_UP_TARGETS[name]
    if not acts:
        results.add(work, f"{min(ours):.0f} ms", "no ACTS here", f"{target}x")
        return
    if name not in SIMULATED and len(acts.ours) != len(acts.theirs):
        raise RuntimeError(f"ACTS found {len(acts.theirs)} seeds, and dekko {len(acts.ours)}")
    ratio = min(theirs) / min(ours)
    peer = f"ACTS {min(theirs):.0f} ms"
    results.add(work, f"{min(ours):.0f} ms, {ratio:.1f}x", peer, f"{target}x", ratio >= target)
    if name in SIMULATED:
        unlike = len(acts.ours ^ acts.theirs)
        counts = f"{len(acts.ours):,}, {unlike} unlike", f"ACTS {len(acts.theirs):,}"
        results.add(f"{name}, seeds and weights", *counts, "equal", unlike == 0)


def keep_strips(source: Path) -> None:
    """ACTS takes no pixels among them."""
    with h5py.File(source, "r+") as file:
        points = file["spacepoints"]
        kept = points["volume_id"][:] > 9
        for name in list(points):
            values = [0, kept.sum()] if name == "offsets" else points[name][:][kept]
            del points[name]
            points[name] = values


def simulated(driver: Driver, name: str, folder: Path) -> Arguments:
    flags, options = SIMULATED[name]
    source = folder / f"{name}.h5"
    command = [str(driver.path), "simulate", "seeding", *flags.split(), "--quiet"]
    subprocess.run([*command, "-o", source], check=True)
    if "--strips" in flags:
        keep_strips(source)
    cuts = [f"--{cut}={value}" for cut, value in TIME_CUTS.items() if "time" in flags]
    return ["seed", source, "--config", ROOT / f"examples/options/{options}.toml", *cuts]


def time_cpu(results: Results, driver: Driver, jobs: dict[str, Arguments], program: Path) -> None:
    for name, arguments in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            acts: Peer | None = None
            if name.startswith("timed"):
                acts = PyActs(driver, arguments, Path(folder)) if has_pyacts() else None
            elif program.exists():
                acts = Acts(program, driver, arguments, Path(folder))
            time_one_thread(results, driver, name, arguments, acts)
    report = driver.bench(*jobs["pu200_pixel"])
    results.add(f"pu200_pixel, {report['threads']} threads", f"{report['median_ms']:.1f} ms")


def time_degenerate(results: Results, driver: Driver, folder: Path) -> None:
    """The time for a triplet must not grow with the number of points."""
    arguments: Arguments = ["seed", folder / "line.csv"]
    for kind in ("collinear", "coincident"):
        each = []
        for n in (300, 600):
            x = np.linspace(20, 160, n) if kind == "collinear" else np.resize([32, 72, 130], n)
            np.savetxt(arguments[1], np.outer(x, [1, 0, 0.5]), delimiter=",", header="x,y,z")
            run_dekko(driver, arguments, folder)
            with h5py.File(folder / "out.h5") as file:
                triplets = file["events/n_triplets"][0]
            report = driver.bench(*arguments, "--repeats=3", threads=1)
            each.append(1e6 * report["median_ms"] / triplets)
        ours, target = f"{each[1]:.0f} ns a triplet", f"1.5 times the {each[0]:.0f} ns of 300"
        results.add(f"600 {kind} points", ours, "", target, each[1] <= 1.5 * each[0])


def time_gpu(results: Results, driver: Driver, jobs: dict[str, Arguments]) -> None:
    for name, arguments in jobs.items():
        for copies in (1, 16):
            report = driver.bench(*arguments, f"--copies={copies}")
            each = report["median_ms"] / copies
            work, ours = f"{name}, batch of {copies}", f"{each:.3f} ms an event"
            if (target := H100_TARGETS.get((name, copies))) and "H100" in report["device"]:
                traccc = TRACCC.get((name, copies))
                peer = f"traccc {traccc} ms (stated)" if traccc else ""
                results.add(work, ours, peer, f"{target} ms", each <= target)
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
    with tempfile.TemporaryDirectory() as folder:
        jobs = {name: case_arguments(cases / name) for name in CASES}
        jobs |= {name: simulated(driver, name, Path(folder)) for name in SIMULATED}
        if driver.on_gpu():
            time_gpu(results, driver, jobs)
            resident += driver.bench(*full, "--repeats=1")["peak_bytes"] / MIB
        else:
            time_cpu(results, driver, jobs, args.acts)
            time_degenerate(results, driver, Path(folder))
    results.add("pu200_full, peak memory", f"{resident:.0f} MiB", "", "1 GiB", resident <= 1024)
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
