#!/usr/bin/env python3
"""Time each subcommand on ten times its usual input, and on all cores against one.

The input is simulated. Exits with 1 if a target is missed. TMPDIR needs 20 GB.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, Driver, Results

OPTIONS = ROOT / "examples/options"
# Of the time for each item, and of the peak memory, at ten times the input.
MOST_GROWTH = 1.2
# 12 times on 16 cores.
LEAST_EFFICIENCY = 0.75


@dataclass(frozen=True)
class Work:
    subcommand: str
    simulate: str  # Ends with the option that counts the items.
    usual: int  # Enough to fill the default memory.
    options: tuple[str | Path, ...] = ()
    streams: bool = True  # A sweep keeps its slices and reflections to the end.

    def arguments(self, source: Path) -> list[str | Path]:
        stem = str(source.with_suffix(""))
        return [self.subcommand, source, *(str(o).replace("{input}", stem) for o in self.options)]


WORKS = [
    Work("seed", "seeding --events", 48, ("--config", OPTIONS / "trackml-pixel.toml")),
    Work("cluster", "topo --events", 128),
    Work("integrate", "bragg --frames", 400, ("--experiments", "{input}.expt"), streams=False),
    Work("segments", "muon --events", 4000),
    Work(
        "sensor",
        "sensor --scene chart --size 3000,2000 --frames",
        16,
        ("--config", OPTIONS / "cmos-camera.toml"),
    ),
]


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float  # Of the largest process.


def measure(command: list[str | Path], output: Path, threads: int) -> Cost:
    """From file to file, start-up included."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    start = time.perf_counter()
    process = subprocess.Popen([*command, "--quiet", "-o", output], env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"failed: {command}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def run(work: Work, driver: Driver, launcher: list[str], results: Results, folder: Path) -> None:
    cores = len(os.sched_getaffinity(0))
    ranks: list[str | Path] = [*launcher, "-n", str(cores), driver.path]
    usual, tenfold = folder / "usual.h5", folder / "tenfold.h5"
    for source, items in (usual, work.usual), (tenfold, 10 * work.usual):
        measure([*ranks, "simulate", *work.simulate.split(), str(items)], source, 1)

    def cost(program: list[str | Path], source: Path, threads: int, *flags: str) -> Cost:
        output = folder / "out.h5"
        output.unlink(missing_ok=True)
        return measure([*program, *work.arguments(source), *flags], output, threads)

    name = f"`{work.subcommand}`"
    small, large = cost([driver.path], usual, cores), cost([driver.path], tenfold, cores)
    results.add(
        f"{name}, {work.usual} and {10 * work.usual} items, time",
        f"{small.seconds:.2f} s, {large.seconds:.2f} s",
        target="linear",
        met=large.seconds <= 10 * MOST_GROWTH * small.seconds,
    )
    results.add(
        f"{name}, the same, peak memory",
        f"{small.mib:.0f} MiB, {large.mib:.0f} MiB",
        target="level" if work.streams else "",
        met=large.mib <= MOST_GROWTH * small.mib if work.streams else None,
    )
    unsaved = cost([driver.path], tenfold, cores, "--checkpoint=false")
    results.add(f"{name}, {10 * work.usual} items, no checkpoint", f"{unsaved.seconds:.2f} s")

    def batch_ms(threads: int, repeats: int) -> float:
        arguments = (*work.arguments(usual), f"--repeats={repeats}")
        return float(driver.bench(*arguments, threads=threads)["median_ms"])

    one, shared = batch_ms(1, 1), batch_ms(cores, 5)
    results.add(
        f"{name}, a batch of {work.usual}, {cores} threads",
        f"{shared:.0f} ms, {one / shared:.1f} times",
        f"one thread {one:.0f} ms",
        f"{LEAST_EFFICIENCY * cores:g} times",
        one / shared >= LEAST_EFFICIENCY * cores,
    )
    among = cost(ranks, tenfold, 1)
    results.add(
        f"{name}, {10 * work.usual} items, {cores} ranks",
        f"{among.seconds:.2f} s, {among.mib:.0f} MiB in the largest",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subcommands", nargs="*", default=[work.subcommand for work in WORKS])
    parser.add_argument("--dekko", type=Path, default=ROOT / "build/openmp/dekko")
    parser.add_argument("--launcher", type=shlex.split, default=["mpiexec"])
    args = parser.parse_args()
    driver = Driver(args.dekko.resolve())
    results = Results(driver)
    for name in args.subcommands:
        work = {work.subcommand: work for work in WORKS}[name]
        with tempfile.TemporaryDirectory() as folder:
            run(work, driver, args.launcher, results, Path(folder))
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
