#!/usr/bin/env python3
"""Time each subcommand from file to file, and show how far its steps overlap.

The input is simulated, and in the page cache. Exits with 1 if reading and writing swamp the
kernels, which is taken to mean that a run lasts more than twice as long as they do.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, Driver, Results
from simulated import WORKS, Work

TIMES_THE_USUAL_INPUT = 3
MOST_TIMES_THE_KERNELS = 2
STEPS = ("read", "upload", "run", "download", "write")


def timed_run(command: list[str | Path]) -> dict[str, float]:
    """Seconds for the whole process, and for the steps that its summary lists."""
    start = time.perf_counter()
    summary = subprocess.check_output(command, text=True)
    seconds = {"whole": time.perf_counter() - start}
    for step, value, unit in re.findall(rf"({'|'.join(STEPS)}) ([\d.]+) (m?s)\b", summary):
        seconds.setdefault(step, float(value) * (1e-3 if unit == "ms" else 1))
    return seconds


def time_work(results: Results, driver: Driver, work: Work, source: Path) -> None:
    output = source.with_name("out.h5")
    runs = []
    for _ in range(2):
        output.unlink(missing_ok=True)
        runs.append(timed_run([driver.path, *work.arguments(source), "-o", output]))
    best = min(runs, key=lambda seconds: seconds["whole"])
    sizes = " to ".join(f"{path.stat().st_size / 1e6:,.0f} MB" for path in (source, output))
    results.add(
        f"{work.subcommand}, {TIMES_THE_USUAL_INPUT * work.usual:,} items, {sizes}",
        f"{best['whole']:.2f} s: " + ", ".join(f"{step} {best[step]:.2f}" for step in STEPS),
        target=f"{MOST_TIMES_THE_KERNELS} x run",
        met=best["whole"] <= MOST_TIMES_THE_KERNELS * best["run"],
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dekko", type=Path, default=ROOT / "build/openmp/dekko")
    driver = Driver(parser.parse_args().dekko.resolve())
    results = Results(driver)
    with tempfile.TemporaryDirectory() as folder:
        sources = [Path(folder, f"{work.subcommand}.h5") for work in WORKS]
        simulations = [
            subprocess.Popen(
                [
                    driver.path,
                    *work.simulation(TIMES_THE_USUAL_INPUT * work.usual),
                    "--quiet",
                    "-o",
                    source,
                ]
            )
            for work, source in zip(WORKS, sources, strict=True)
        ]
        if any([simulation.wait() for simulation in simulations]):
            raise RuntimeError("a simulation failed")
        os.sync()
        for work, source in zip(WORKS, sources, strict=True):
            time_work(results, driver, work, source)
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
