#!/usr/bin/env python3
"""Judge Bragg intensities on hard data by the truth. Exits with 1 if a target is missed.

dekko gets no width of any kind. If --dials names the folder that benchmarks/install-dials prints,
DIALS finds spots on the same frames, refines and integrates. On easy data both programs then
integrate DIALS's refined geometry, and their merged intensities are compared after dials.scale.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from bragg_pipeline import READ_MERGED
from harness import Driver, Results, argument_parser
from numpy.typing import NDArray

Table = dict[str, NDArray[np.float64]]
Choice = Callable[[Table], NDArray[np.bool_]]

# A PILATUS 300K, which DIALS knows. A ninth of each spot lies in a halo.
USUAL = "size=487,619 resolution=2.6 frames=60 oscillation=0.25 background=1.5 halo=0.12"
EASY = "frames=180 oscillation=0.5 intensity=150"
FITTED, DOUBTFUL = 2, 1024 | 2048
PULLS = (0.9, 1.15)
ICE = np.array([3.897, 3.669, 3.441])
ICE_HALF_WIDTH = 0.003  # In 1/angstrom; two pixels.

# These two run in DIALS's own Python.
WRITE_CBF = """
import json, h5py, hdf5plugin
from dials.array_family import flex
from dxtbx.format.FormatCBFMini import FormatCBFMini
from dxtbx.model.experiment_list import ExperimentListFactory
e = ExperimentListFactory.from_json_file("in.expt", check_format=False)[0]
for i, frame in enumerate(h5py.File("in.h5")["entry/data/data"]):
    FormatCBFMini.as_file(e.detector, e.beam, e.goniometer, e.scan[i : i + 1], flex.int(frame),
                          f"frame_{i + 1:04}.cbf")
model = json.load(open("in.expt"))
model["imageset"][0]["template"] = "frame_####.cbf"
json.dump(model, open("model.expt", "w"))
"""
READ_FITS = """
import json
from dials.array_family import flex
rows = flex.reflection_table.from_file("integrated.refl")
rows = rows.select(rows.get_flags(rows.flags.integrated_prf))
columns = "id miller_index entering intensity.prf.value intensity.prf.variance".split()
print(json.dumps([[i, *hkl, int(e), *fit] for i, hkl, e, *fit in zip(*(rows[c] for c in columns))]))
"""


@dataclass
class Case:
    name: str
    options: str
    within: float
    kept: float = 0.9
    choose: Choice = lambda rows: rows["i_true"] >= 0


def weakest_third(rows: Table) -> NDArray[np.bool_]:
    return rows["i_true"] < np.quantile(rows["i_true"], 1 / 3)


def on_ice(rows: Table) -> NDArray[np.bool_]:
    away: NDArray[np.float64] = np.abs(1 / rows["d"][:, None] - 1 / ICE).min(1)
    return away < ICE_HALF_WIDTH


CASES = [
    Case("only weak, narrow spots", "intensity=8 b-factor=5 spot-sigma=0.45", 0.03),
    Case(
        "the last 30 % of a fading crystal",
        "intensity=900 fading=200 b-factor=5 spot-sigma=0.5",
        0.03,
        choose=lambda rows: rows["z"] > 42,
    ),
    Case("on an ice ring", "intensity=150 ice=20", 0.05, 0.8, on_ice),
    Case(
        "neighbours 3.3 pixels apart, the weakest third",
        "intensity=600 cell=30,36,180",
        0.05,
        choose=weakest_third,
    ),
    Case(
        "a crystal split by 1 degree, the weakest third",
        "intensity=600 cell=35,45,55 split=1",
        0.05,
        choose=weakest_third,
    ),
    Case("a rocking width of 0.3 degrees, unknown", "intensity=300 sigma-m=0.3", 0.02),
    Case(
        "read noise of a photon, with a gain of 10",
        "intensity=100 background=0.1 gain=10 read-noise=1 pedestal=40",
        0.03,
    ),
]


def read_table(path: Path, group: str) -> Table:
    with h5py.File(path) as file:
        table = {name: column[()] for name, column in file[group].items()}
    counts = np.diff(table.pop("offsets"))
    return table | {"id": np.repeat(np.arange(len(counts)), counts)}


def keys_of(table: Table) -> list[tuple[int, ...]]:
    return list(zip(*(table[c].tolist() for c in ("id", "h", "k", "l", "entering")), strict=True))


def call(folder: Path, program: str | Path, words: str) -> None:
    subprocess.run([program, *words.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def simulate(dekko: Path, folder: Path, options: str) -> dict[str, str]:
    """Writes in.h5 and in.expt, which has no profile model. Returns the options."""
    folder.mkdir()
    made = dict(word.split("=") for word in f"{USUAL} {options}".split())
    call(
        folder, dekko, "simulate bragg -o in.h5 " + " ".join(f"--{k}={v}" for k, v in made.items())
    )
    model = json.loads((folder / "in.expt").read_text())
    for experiment in model["experiment"]:
        del experiment["profile"]
    (folder / "in.expt").write_text(json.dumps(model | {"profile": []}))
    return made


def run_dials(dials: Path, folder: Path) -> None:
    """Leaves refined.expt, and integrated.expt with integrated.refl."""
    subprocess.run([dials / "python", "-c", WRITE_CBF], cwd=folder, check=True)
    call(folder, "dials.find_spots", "model.expt nproc=1")
    call(folder, "dials.index", "model.expt strong.refl")
    call(folder, "dials.refine", "indexed.expt indexed.refl scan_varying=False")
    call(folder, "dials.integrate", "refined.expt refined.refl nproc=1")


def figures(fits: NDArray[np.float64], truth: NDArray[np.float64]) -> tuple[float, float, float]:
    """From intensities and variances, NaN where there are none: ratio, pull and share kept."""
    kept = np.isfinite(fits[:, 0])
    found, variance = fits[kept].T
    pull = np.sqrt(np.mean((found - truth[kept]) ** 2 / variance))
    return found.sum() / truth[kept].sum(), pull, kept.mean()


def in_words(ratio: float, pull: float, kept: float) -> str:
    return f"{ratio:.3f} of the truth, errors {pull:.2f} sigma, {100 * kept:.0f} % kept"


def judge(results: Results, case: Case, dekko: Path, dials: Path | None, folder: Path) -> None:
    gain = float(simulate(dekko, folder, case.options).get("gain", 1))
    call(folder, dekko, "integrate in.expt -o out.h5")
    rows, truth = (
        read_table(folder / "out.h5", "reflections"),
        read_table(folder / "in.h5", "truth"),
    )
    true_counts = dict(zip(keys_of(truth), gain * truth["i_true"], strict=True))
    rows["i_true"] = np.array([true_counts.get(key, 0) for key in keys_of(rows)])
    # Whole reflections that lie on the modules.
    x, y = rows["x"], rows["y"] % 212
    whole = (rows["partiality"] > 0.9) & (x > 3) & (x < 484) & (y > 3) & (y < 192)
    rows = {name: column[whole] for name, column in rows.items()}
    chosen = case.choose(rows)
    is_good = rows["flags"].astype(int) & (FITTED | DOUBTFUL) == FITTED
    part = np.where(is_good, rows["partiality"], np.nan)
    fits = np.c_[rows["i_prf"] / part, rows["var_prf"] / part**2]
    ratio, pull, kept = figures(fits[chosen], rows["i_true"][chosen])
    peer = ""
    if dials:
        try:
            run_dials(dials, folder)
            listed = json.loads(
                subprocess.check_output([dials / "python", "-c", READ_FITS], cwd=folder)
            )
            known = {tuple(row[:5]): row[5:] for row in listed}
            # DIALS divides by the gain.
            fits = np.array([known.get(key, [np.nan] * 2) for key in keys_of(rows)]) * [
                gain,
                gain**2,
            ]
            peer = "DIALS " + in_words(*figures(fits[chosen], rows["i_true"][chosen]))
        except subprocess.CalledProcessError as error:
            peer = f"DIALS stops in {Path(error.cmd[0]).name}"
    results.add(
        case.name,
        in_words(ratio, pull, kept),
        peer,
        f"within {100 * case.within:.0f} %, {100 * case.kept:.0f} % kept",
        abs(ratio - 1) <= case.within and kept >= case.kept and PULLS[0] <= pull <= PULLS[1],
    )


def compare_merged(results: Results, dekko: Path, dials: Path, folder: Path) -> None:
    simulate(dekko, folder, EASY)
    run_dials(dials, folder)
    call(folder, dekko, "integrate refined.expt --refl dekko.refl -o out.h5")
    merged = []
    for name in ("dekko", "integrated"):
        call(folder, "dials.scale", f"{name}.expt {name}.refl")
        call(folder, "dials.merge", "scaled.expt scaled.refl truncate=False")
        _, rows = json.loads(
            subprocess.check_output([dials / "python", "-c", READ_MERGED], cwd=folder)
        )
        merged.append({tuple(row[:3]): row[3] for row in rows})
    truth = read_table(folder / "in.h5", "truth")
    indices = map(tuple, np.abs([truth[name] for name in "hkl"]).T.tolist())
    true = dict(zip(indices, truth["intensity"], strict=True))
    common = merged[0].keys() & merged[1].keys()
    *found, wanted = (np.array([one[hkl] for hkl in common]) for one in (*merged, true))
    ours, theirs = (np.abs(i * wanted.sum() / i.sum() - wanted).sum() / wanted.sum() for i in found)
    results.add(
        f"easy data: R of {len(common):,} merged intensities to the truth",
        f"{ours:.4f}",
        f"DIALS {theirs:.4f}",
        "no more than DIALS's",
        ours <= theirs,
    )


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--dials", type=Path, help="the folder that holds dials.integrate")
    arguments = parser.parse_args()
    driver = Driver(arguments.dekko)
    results = Results(driver)
    dials = arguments.dials and arguments.dials.resolve()
    if dials:
        os.environ["PATH"] = f"{dials}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        if dials:
            compare_merged(results, driver.path, dials, Path(folder, "easy"))
        for number, case in enumerate(CASES):
            judge(results, case, driver.path, dials, Path(folder, str(number)))
    return 1 if results.missed else 0


if __name__ == "__main__":
    sys.exit(main())
