#!/usr/bin/env python3
"""Time warm calls from Python against `dekko bench` on each area's timing case.

Put the package that belongs to --dekko on PYTHONPATH. On a GPU, the input is CuPy's.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import Driver, Results, argument_parser

import dekko

CASES: list[tuple[str, str, Any, Any]] = [
    ("seeding/pu200_pixel", "seed", dekko.read_seeding, lambda _, **o: dekko.SeedFinder(**o)),
    ("topo/atlas_mu60", "cluster", dekko.read_topo, dekko.Clusterer),
    ("sensor/bench", "sensor", dekko.read_sensor, lambda _, **o: dekko.Sensor(**o)),
    ("bragg/sim_rotation", "integrate", dekko.read_bragg, dekko.Integrator),
    ("muon/noise", "segments", dekko.read_muon, lambda _, **o: dekko.SegmentFinder(**o)),
]
ROUNDS = 3


def resident(entry: Any) -> Any:
    if not dekko.device().is_gpu or isinstance(entry, list) or entry is None:
        return entry
    import cupy

    if isinstance(entry, dekko.Table):
        return dekko.Table(
            {
                name: resident(column)
                for name, column in [*entry.items(), ("offsets", entry.offsets)]
            }
        )
    return cupy.asarray(entry)


def median_ms(algorithm: Any, data: Mapping[str, Any]) -> float:
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.5:
        start = time.perf_counter()
        result = algorithm(data)
        times.append(time.perf_counter() - start)
    del result
    return 1e3 * statistics.median(times[2:])


def time_case(
    results: Results, driver: Driver, folder: Path, case: Path, name: str, read: Any, make: Any
) -> None:
    options = dekko.read_options(case / "options.toml", name)
    source = case / "input.h5"
    if name == "sensor":
        source = folder / "scene.h5"
        subprocess.run(
            [sys.executable, case.parents[2] / "tools/make_sensor_scene.py", source], check=True
        )
    data = read(source, **options if name != "cluster" else {})
    options.pop("experiments", None)
    algorithm = make(data, **options)
    # Truth adds a step that `dekko bench` leaves out, and decoding one that Python does.
    data = {group: resident(entry) for group, entry in data.items() if group != "particles"}
    python, library = [], []
    for _ in range(ROUNDS):
        python.append(median_ms(algorithm, data))
        report = driver.bench(name, source, "--config", case / "options.toml")
        library.append(report["median_ms"] - report["stages"].get("decode", 0))
    added = min(python) / min(library) - 1
    results.add(
        case.name,
        f"{min(python):.3f} ms: {added:+.1%}",
        f"C++ {min(library):.3f} ms",
        "+5 %",
        added < 0.05,
    )


def main() -> int:
    arguments = argument_parser(__doc__).parse_args()
    driver = Driver(arguments.dekko)
    results = Results(driver)
    with tempfile.TemporaryDirectory() as folder:
        for case, *how in CASES:
            time_case(results, driver, Path(folder), arguments.cases.resolve() / case, *how)
    return 1 if results.missed else 0


if __name__ == "__main__":
    sys.exit(main())
