#!/usr/bin/env python3
"""Time clustering on the ATLAS cases against its targets. Exits with 1 if one is missed.

Athena's figures are stated, not measured here. Those for a CPU, and their targets, are scaled by
the time that ACTS takes in the same run, if benchmarks/build-acts has been run.
"""

import sys
import tempfile
import tomllib
from pathlib import Path

import h5py
from harness import ROOT, Driver, Results, argument_parser

from seeding import Acts

# Milliseconds an event for Athena and the target, on a core where ACTS takes ACTS_MS.
CPU_TARGETS = {"atlas_mu60": (48, 48 / 8), "atlas_dense": (543, 80)}
ACTS_MS = 610
# Events a second on an H100, for Athena's CUDA code and the target.
H100_RATES = {"atlas_mu60": (2010, 40_000), "atlas_grow": (12_249, 50_000)}
# Milliseconds for one event, likewise.
ATHENA_EVENT_MS, H100_EVENT_MS = 0.65, 0.33
COPIES = 20
ROUNDS = 10


def case_arguments(case: Path, source: Path | None = None) -> list[str | Path]:
    atlas = tomllib.loads((ROOT / "examples/options/atlas.toml").read_text())["cluster"]
    flags = [f"--{name}={value}" for name, value in atlas.items()]
    return ["cluster", source or case / "input.h5", "--config", case / "options.toml", *flags]


def copy_events(case: Path, path: Path, events: range, copies: int = 1) -> Path:
    """Some of the case's events, repeated, with a link to its geometry."""
    with h5py.File(case / "input.h5") as source, h5py.File(path, "w") as file:
        file["geometry"] = h5py.ExternalLink(str((case / "input.h5").resolve()), "/geometry")
        cells = int(source["cells/offsets"][1])
        rows = len(events) * cells
        file["cells/offsets"] = range(0, copies * rows + 1, cells)
        for name in set(source["cells"]) - {"offsets"}:
            values = source["cells"][name][events.start * cells : events.stop * cells]
            column = file.create_dataset(f"cells/{name}", (copies * rows,), values.dtype)
            for copy in range(copies):
                column[copy * rows : (copy + 1) * rows] = values
    return path


def time_cpu(results: Results, driver: Driver, cases: Path, program: Path, folder: Path) -> None:
    """Takes turns with ACTS, and keeps each side's best round."""
    yardstick = cases.parent / "seeding/pu200_pixel"
    acts = Acts(program, driver, yardstick, folder) if program.exists() else None
    best = dict.fromkeys([*CPU_TARGETS, "acts"], float("inf"))
    for _ in range(ROUNDS):
        for name in CPU_TARGETS:
            report = driver.bench(*case_arguments(cases / name), "--repeats=5", threads=1)
            best[name] = min(best[name], report["median_ms"] / report["items"])
        if acts:
            best["acts"] = min(best["acts"], acts.median_ms(1))
    scale = best["acts"] / ACTS_MS if acts else 1
    results.add("ACTS on pu200_pixel", "", f"{best['acts']:.0f} ms" if acts else "not built")
    for name, (athena, target) in CPU_TARGETS.items():
        results.add(
            f"{name}, one thread",
            f"{best[name]:.1f} ms an event, {scale * athena / best[name]:.1f} x",
            f"Athena {scale * athena:.0f} ms (stated{', scaled' if acts else ''})",
            f"{scale * target:.1f} ms",
            best[name] <= scale * target if acts else None,
        )
    report = driver.bench(*case_arguments(cases / "atlas_mu60"))
    each = report["median_ms"] / report["items"]
    results.add(f"atlas_mu60, {report['threads']} threads", f"{each:.1f} ms an event")


def time_gpu(results: Results, driver: Driver, cases: Path, folder: Path) -> None:
    judged = "H100" in driver.info()["device"]
    case = cases / "atlas_mu60"
    times = []
    for event in range(10):
        source = copy_events(case, folder / "one.h5", range(event, event + 1))
        times.append(driver.bench(*case_arguments(case, source), "--repeats=200")["median_ms"])
    mean = sum(times) / len(times)
    results.add(
        "atlas_mu60, one event at a time",
        f"{mean:.3f} ms ({min(times):.3f} to {max(times):.3f})",
        f"Athena {ATHENA_EVENT_MS} ms (stated)",
        f"{H100_EVENT_MS} ms",
        mean <= H100_EVENT_MS if judged else None,
    )
    for name, (athena, target) in H100_RATES.items():
        report = driver.bench(*case_arguments(cases / name), f"--copies={COPIES}")
        rate = 1000 * report["items"] / report["median_ms"]
        results.add(
            f"{name}, batch of {report['items']}",
            f"{rate:,.0f} events/s",
            f"Athena {athena:,} (stated)",
            f"{target:,}",
            rate >= target if judged else None,
        )


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--acts", type=Path, default=ROOT / "build/acts/acts_seed")
    args = parser.parse_args()
    driver, cases = Driver(args.dekko), args.cases / "topo"
    results = Results(driver)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if driver.on_gpu():
            time_gpu(results, driver, cases, folder)
        else:
            time_cpu(results, driver, cases, args.acts, folder)
        case = cases / "atlas_mu60"
        many = copy_events(case, folder / "many.h5", range(10), COPIES // 2)
        resident = driver.peak_resident_mib(*case_arguments(case, many))
    work = f"atlas_mu60, {5 * COPIES} events, peak host memory"
    results.add(work, f"{resident:.0f} MiB", "", "1 GiB", resident <= 1024)
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
