#!/usr/bin/env python3
"""Time the building of links, and runs from ROOT to ROOT. Exits with 1 if a target is missed.

Needs the Python package with its extra `root`. Runs are timed within this process, on two cores,
and take turns with their floors: the kernels on resident input, and uproot's reading of the same
branches with its writing of the same results. With OMP_NUM_THREADS=1, the kernels leave one core
to the files.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

import awkward as ak  # noqa: E402
import numpy as np  # noqa: E402
import uproot  # noqa: E402
from harness import Driver, Results, argument_parser  # noqa: E402

import dekko  # noqa: E402

ROUNDS = 2
FILES = 6  # A run reads its input this many times.
LINK_SECONDS = 5
OVER_THE_FLOOR = 1.25
ENTRIES_IN_A_BASKET = 5


def best_seconds(*jobs: Callable[[], Any]) -> list[float]:
    best = [float("inf")] * len(jobs)
    for _ in range(ROUNDS):
        for i, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def barrel(n_eta: int) -> dict[str, Any]:
    """Twelve layers of 800 cells round the beam, in no order."""
    layer, i, j = np.random.default_rng(0).permutation(
        np.indices((12, n_eta, 800)).reshape(3, -1), axis=1
    )
    r, phi = 2000 + 16.0 * layer, 2 * np.pi * j / 800
    cells = {"x": r * np.cos(phi), "y": r * np.sin(phi), "z": r * np.sinh(0.008 * (i - n_eta / 2))}
    cells |= {"deta": np.full(len(r), 0.008), "dphi": np.full(len(r), 2 * np.pi / 800)}
    return {name: values.astype("f4") for name, values in cells.items()} | {"sampling": layer}


def time_links(results: Results) -> None:
    """With the checks of the geometry, and on one core, as they use no threads."""
    for n_eta in (62, 250):
        data = {"geometry/cells": barrel(n_eta), "cells": {"energy": np.empty(0, "f4")}}
        cells = len(data["geometry/cells"]["x"])
        for name, reach in (("sizes", None), ("a reach of 19 mm", 19)):
            made: list[Any] = []

            def link(data: Any = data, reach: Any = reach, made: list[Any] = made) -> None:
                made[:] = [dekko.read_topo(data, noise=10, reach=reach)]

            (seconds,) = best_seconds(link)
            links = len(made[0]["geometry/neighbours"]["cell"])
            is_judged = cells >= 2_400_000
            results.add(
                f"{links / 1e6:.0f} million links for {cells:,} cells, from {name}",
                f"{seconds:.2f} s",
                "",
                f"{LINK_SECONDS} s" if is_judged else "",
                seconds < LINK_SECONDS if is_judged else None,
            )


def write_tree(path: Path, branches: dict[str, Any], compression: Any) -> None:
    with uproot.recreate(path, compression=compression) as file:
        tree = file.mktree("events", {name: array.type.content for name, array in branches.items()})
        for start in range(0, len(next(iter(branches.values()))), ENTRIES_IN_A_BASKET):
            tree.extend(
                {
                    name: array[start : start + ENTRIES_IN_A_BASKET]
                    for name, array in branches.items()
                }
            )


def time_run(
    results: Results,
    work: str,
    run: Any,
    hits: dict[str, Any],
    offsets: Any,
    folder: Path,
    **options: Any,
) -> None:
    source, output = folder / "in.root", folder / "out.root"
    write_tree(source, {"hit": ak.unflatten(ak.zip(hits), np.diff(offsets))}, uproot.ZLIB(1))
    result = run(source, output=output, hits="hit", **options)
    written = {
        name: ak.unflatten(ak.zip(dict(table)), np.diff(table.offsets))
        for name, table in result.items()
        if table.offsets is not None
    }

    def read_and_write() -> None:
        with uproot.open(source, array_cache=None) as file:
            for _ in file["events"].iterate(
                [f"hit_{name}" for name in hits], step_size=ENTRIES_IN_A_BASKET
            ):
                pass
        write_tree(folder / "floor.root", written, uproot.ZSTD(1))

    if run is dekko.seed:
        algorithm: Any = dekko.SeedFinder(**options)
        resident = dekko.read_seeding(source, hits="hit")
    else:
        run(source, hits="hit", write_geometry=folder / "made.h5", events=0, **options)
        algorithm = dekko.Clusterer(dekko.load(folder / "made.h5"), member_hits=True)
        resident = {"cells": {"id": hits["id"], "energy": hits["energy"], "offsets": offsets}}  # type: ignore[assignment]
    whole, kernels, files = best_seconds(
        lambda: run([source] * FILES, output=output, hits="hit", **options),
        lambda: algorithm(resident),
        read_and_write,
    )
    kernels, files = FILES * kernels, FILES * files
    ratio = whole / max(kernels, files)
    results.add(
        f"{work}, {FILES * (len(offsets) - 1)} events",
        f"{whole:.2f} s, {ratio:.2f} x",
        f"kernels {kernels:.2f} s, uproot {files:.2f} s",
        f"{OVER_THE_FLOOR} x",
        ratio <= OVER_THE_FLOOR,
    )


def time_runs(results: Results, cases: Path, folder: Path) -> None:
    data = dekko.read_topo(cases / "topo/atlas_mu60/input.h5")
    geometry, copies = data["geometry/cells"], 10
    energy = np.tile(data["cells"]["energy"], copies)
    events = copies * (len(data["cells"].offsets) - 1)
    offsets = len(geometry["id"]) * np.arange(events + 1)
    hits = {"id": np.tile(geometry["id"], events), "energy": energy}
    given = {"geometry": cases / "topo/atlas_mu60/input.h5", "energy_unit": "MeV"}
    time_run(
        results, "ATLAS's cells with their geometry", dekko.cluster, hits, offsets, folder, **given
    )

    data = dekko.simulate_topo(events=100, zero_suppression=1.5)
    geometry, cells = data["geometry/cells"], data["cells"]
    hits = {name: geometry[name][cells["cell"]] for name in ("id", "x", "y", "z")} | {
        "energy": cells["energy"]
    }
    noise = float(np.median(data["geometry/noise"]["sigma"]))
    given = {"noise": 2 * noise, "reach": 90, "energy_unit": "MeV"}
    time_run(
        results, "simulated hits with a survey", dekko.cluster, hits, cells.offsets, folder, **given
    )

    points = dekko.simulate_seeding(pile_up=100, events=100)["spacepoints"]
    cuts = dekko.read_options(
        Path(__file__).parent / "../examples/options/trackml-pixel.toml", "seed"
    )
    time_run(
        results,
        "seeding at pile-up 100",
        dekko.seed,
        {name: points[name] for name in ("x", "y", "z")},
        points.offsets,
        folder,
        **(cuts | {"volumes": None}),
    )


def main() -> int:
    args = argument_parser(__doc__).parse_args()
    results = Results(Driver(args.dekko))
    time_links(results)
    with tempfile.TemporaryDirectory() as folder:
        time_runs(results, args.cases, Path(folder))
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
