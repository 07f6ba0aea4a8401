#!/usr/bin/env python3
"""Put dekko in the place of dials.integrate, and judge the merged intensities by the truth.

A simulated crystal gives two sweeps, each in a file of its own. Exits with 1 if DIALS does not find
its point group, or the merged intensities do not follow the true ones.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from harness import ROOT

DATA = "entry/data/data"
FRAMES = 90
OSCILLATION = 0.5
LEAST_CORRELATION = 0.995
# Runs in DIALS's own Python. The cell is orthorhombic, so sorting its sides undoes any reindexing.
READ_MERGED = """
import json, iotbx.mtz
arrays = iotbx.mtz.object("merged.mtz").as_miller_arrays()
mean = next(a for a in arrays if "IMEAN" in a.info().labels)
sides = mean.unit_cell().parameters()[:3]
order = sorted(range(3), key=lambda axis: sides[axis])
rows = [[*(abs(hkl[axis]) for axis in order), i] for hkl, i in zip(mean.indices(), mean.data())]
print(json.dumps([mean.space_group().point_group_type(), rows]))
"""


def make_two_sweeps(dekko: Path, folder: Path) -> dict[tuple[int, ...], float]:
    """Writes refined.expt and its frames, and returns the true intensities."""
    scan = f"--frames {2 * FRAMES} --oscillation {OSCILLATION} --cell 45,60,75 --resolution 2.5"
    command: list[str | Path] = [
        dekko,
        "simulate",
        "bragg",
        *scan.split(),
        "--size=600,600",
        "--quiet",
        "-o",
        "all.h5",
    ]
    subprocess.run(command, cwd=folder, check=True)
    model = json.loads((folder / "all.expt").read_text())
    [experiment], [imageset], [whole] = model["experiment"], model["imageset"], model["scan"]
    model.update(experiment=[], imageset=[], scan=[], crystal=2 * model["crystal"])
    with h5py.File(folder / "all.h5") as source:
        shape = source[DATA].shape
        for i in range(2):
            layout = h5py.VirtualLayout((FRAMES, *shape[1:]), source[DATA].dtype)
            layout[:] = h5py.VirtualSource("all.h5", DATA, shape)[i * FRAMES : (i + 1) * FRAMES]
            with h5py.File(folder / f"sweep_{i}.h5", "w") as file:
                file.create_virtual_dataset(DATA, layout)
                source.copy("entry/instrument", file["entry"])
            model["experiment"].append(experiment | {"imageset": i, "scan": i, "crystal": i})
            model["imageset"].append(imageset | {"template": f"sweep_{i}.h5"})
            model["scan"].append(
                {name: whole[name][:FRAMES] for name in ("exposure_time", "epochs")}
                | {
                    "image_range": [1, FRAMES],
                    "oscillation": [i * FRAMES * OSCILLATION, OSCILLATION],
                }
            )
        indices = np.abs([source["truth"][name][()] for name in "hkl"]).T.tolist()
        truth = dict(zip(map(tuple, indices), source["truth/intensity"][()], strict=True))
    (folder / "refined.expt").write_text(json.dumps(model))
    return truth


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dekko", type=Path, default=ROOT / "build/openmp/dekko")
    parser.add_argument(
        "--dials", type=Path, required=True, help="the folder that holds dials.scale"
    )
    arguments = parser.parse_args()
    dekko, dials = arguments.dekko.resolve(), arguments.dials.resolve()
    os.environ["PATH"] = f"{dials}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        truth = make_two_sweeps(dekko, Path(folder))
        for program, words in [
            (dekko, "integrate refined.expt --refl integrated.refl -o integrated.h5"),
            (dials / "dials.symmetry", "integrated.expt integrated.refl"),
            (dials / "dials.scale", "symmetrized.expt symmetrized.refl"),
            (dials / "dials.merge", "scaled.expt scaled.refl"),
        ]:
            print(program.name, words, flush=True)
            subprocess.run(
                [program, *words.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL
            )
        group, rows = json.loads(
            subprocess.check_output([dials / "python", "-c", READ_MERGED], cwd=folder)
        )
    found, true = np.array([(row[3], truth[tuple(row[:3])]) for row in rows]).T
    correlation = np.corrcoef(found, true)[0, 1]
    r_factor = np.abs(found * true.sum() / found.sum() - true).sum() / true.sum()
    print(f"{group}: {len(rows)} merged; to the truth, CC {correlation:.4f}, R {r_factor:.3f}")
    return 0 if group == "222" and correlation >= LEAST_CORRELATION else 1


if __name__ == "__main__":
    sys.exit(main())
