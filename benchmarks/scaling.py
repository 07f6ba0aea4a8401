#!/usr/bin/env python3
"""Time each subcommand on ten times its usual input, and on all cores against one.

The input is simulated. Exits with 1 if a target is missed. TMPDIR needs 20 GB.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, Driver, Results
from simulated import WORKS, Work

CORES = len(os.sched_getaffinity(0))
# Of the time for each item, and of the peak memory, at ten times the input.
MOST_GROWTH = 1.2
# 12 times on 16 cores, or nearly what as many processes gain.
LEAST_EFFICIENCY = 0.75
LEAST_SHARE_OF_PROCESSES = 0.95
ROUNDS = 2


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


@dataclass(frozen=True)
class Trial:
    work: Work
    driver: Driver
    launcher: list[str]
    results: Results
    folder: Path

    def simulated(self, items: int) -> Path:
        source = self.folder / f"{items}.h5"
        if not source.exists():
            ranks = CORES if items > self.work.batch else 1
            measure([*self.program(ranks), *self.work.simulation(items)], source, CORES // ranks)
        return source

    def program(self, ranks: int) -> list[str | Path]:
        return [*(self.launcher + ["-n", str(ranks)] if ranks > 1 else []), self.driver.path]

    def cost(self, items: int, ranks: int, threads: int, *flags: str) -> Cost:
        output = self.folder / "out.h5"
        output.unlink(missing_ok=True)
        arguments = self.work.arguments(self.simulated(items))
        return measure([*self.program(ranks), *arguments, *flags], output, threads)

    def tenfold(self) -> None:
        name, items = self.work.subcommand, self.work.usual
        small, large = self.cost(items, 1, CORES), self.cost(10 * items, 1, CORES)
        self.results.add(
            f"{name}, {items} and {10 * items} items, time",
            f"{small.seconds:.2f} s, {large.seconds:.2f} s",
            target="linear",
            met=large.seconds <= 10 * MOST_GROWTH * small.seconds,
        )
        self.results.add(
            f"{name}, the same, peak memory",
            f"{small.mib:.0f} MiB, {large.mib:.0f} MiB",
            target="level" if self.work.streams else "",
            met=large.mib <= MOST_GROWTH * small.mib if self.work.streams else None,
        )
        unsaved = self.cost(10 * items, 1, CORES, "--checkpoint=false")
        self.results.add(f"{name}, {10 * items} items, no checkpoint", f"{unsaved.seconds:.2f} s")

    def threads(self) -> None:
        arguments = self.work.arguments(self.simulated(self.work.batch))

        def best_ms(threads: int, repeats: int = 1) -> float:
            report = self.driver.bench(*arguments, f"--repeats={repeats}", threads=threads)
            return float(report["best_ms"])

        # They take turns and keep their best, as other load only slows.
        one = shared = float("inf")
        for _ in range(ROUNDS):
            one = min(one, best_ms(1))
            shared = min(shared, best_ms(CORES, repeats=5))
        # Virtual cores may share a real one; processes that share nothing show what they give.
        with ThreadPoolExecutor(CORES) as pool:
            apart = statistics.mean(pool.map(best_ms, [1] * CORES)) / CORES
        least = min(LEAST_EFFICIENCY * CORES, LEAST_SHARE_OF_PROCESSES * one / apart)
        self.results.add(
            f"{self.work.subcommand}, a batch of {self.work.batch}, {CORES} threads",
            f"{shared:.0f} ms, {one / shared:.1f} times",
            f"one thread {one:.0f} ms; {CORES} processes gain {one / apart:.1f}",
            f"{least:.1f} times",
            one / shared >= least,
        )

    def ranks(self) -> None:
        items = 10 * self.work.usual
        cost = self.cost(items, CORES, 1)
        self.results.add(
            f"{self.work.subcommand}, {items} items, {CORES} ranks",
            f"{cost.seconds:.2f} s, {cost.mib:.0f} MiB in the largest",
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subcommands", nargs="*", default=[work.subcommand for work in WORKS])
    parser.add_argument("--dekko", type=Path, default=ROOT / "build/openmp/dekko")
    parser.add_argument("--launcher", type=shlex.split, default=["mpiexec"])
    parts = {part.__name__: part for part in (Trial.tenfold, Trial.threads, Trial.ranks)}
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    driver = Driver(args.dekko.resolve())
    results = Results(driver)
    for name in args.subcommands:
        work = {work.subcommand: work for work in WORKS}[name]
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(work, driver, args.launcher, results, Path(folder))
            for part in [args.only] if args.only else parts:
                parts[part](trial)
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
