"""From simulated frames to intensities and MTZ."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from diffraction import DOUBTFUL, with_truth


def gemmi(*arguments):
    return subprocess.check_output(["gemmi", *map(str, arguments)], text=True)


def read_mtz(path, *flags):
    """With the original indices, unless `flags` say otherwise."""
    header, *lines = gemmi("mtz", "--tsv", *flags, path).splitlines()
    values = np.array([line.split("\t") for line in lines], float)
    return dict(zip(header.split("\t"), values.T, strict=True))


def integrate_simulated(dekko, simulate, *arguments):
    dekko(
        "simulate",
        "bragg",
        "--size",
        "600,560",
        "--resolution",
        2.6,
        *simulate.split(),
        "-o",
        "in.h5",
    )
    result = dekko("integrate", "in.h5", "--experiments", "in.expt", *arguments, "-o", "out.h5")
    return with_truth(dekko.folder / "out.h5", dekko.folder / "in.h5"), result


@pytest.mark.parametrize("simulate", ["--frames 30 --bits 16", "--frames 12 --oscillation 0"])
def test_errors_are_honest_and_the_fit_beats_the_sum(dekko, simulate):
    simulate += " --intensity 150 --background 2"
    rows, result = integrate_simulated(dekko, simulate, "--block-frames", 30, "--strong", 8)
    whole = (rows["flags"] & 3 == 3) & (rows["partiality"] > 0.9)
    assert whole.sum() > 1500
    errors = {}
    for kind in ["sum", "prf"]:
        errors[kind] = (rows[f"i_{kind}"] - rows["i_true"] * rows["partiality"])[whole]
        pulls = errors[kind] / np.sqrt(rows[f"var_{kind}"][whole])
        # A variance rises with its intensity, so the pulls of a true fit have a mean below 0.
        assert abs(errors[kind].mean()) < 0.1 * np.sqrt(rows[f"var_{kind}"][whole].mean())
        assert 0.94 < pulls.std() < 1.06
    weak = rows["i_true"][whole] < 100
    assert errors["prf"][weak].std() < 0.75 * errors["sum"][weak].std()
    assert f"fitted {np.count_nonzero(rows['flags'] & 2)}," in result.stdout
    assert not result.stderr


def test_batches_and_threads_change_no_bit(sweep):
    whole = sweep.result("in.h5", "--block-frames", 2, "--batch-size", 6, threads=1)
    assert whole != sweep.expected
    for arguments in [("--batch-size", 1), ("--batch-size", 3), ("--max-memory", "2500KiB")]:
        assert sweep.result("in.h5", "--block-frames", 2, *arguments, threads=3) == whole
    sweep.refuses("in.h5", "--max-memory", "1MiB", saying=["a block of 6 frames", "block-frames"])


def test_warns_if_the_geometry_does_not_fit(sweep, dekko):
    sweep.model["scan"][0]["oscillation"][0] = 40
    result = dekko("integrate", "in.h5", *sweep.save_model(), "-o", "out.h5")
    assert "check that the geometry fits" in result.stderr


def test_bench_repeats_the_frames(sweep, dekko):
    dekko("bench", *sweep.command("in.h5"), "--copies", 3, "--repeats", 1, "--json", "b.json")
    report = json.loads((dekko.folder / "b.json").read_text())
    assert report["items"] == 18
    assert {"decode", "sum", "learn", "background", "fit", "combine"} <= set(report["stages"])


def test_refuses_bad_options(sweep):
    for arguments, saying in [
        (("--r2", 3), "r1 <= r2 < r3"),
        (("--max-radius", 3), "max-radius"),
        (("--d-min", 5, "--d-max", 4), "d-min"),
        (("--min-valid", 200), "no pixel is valid"),
        (("--polarization-normal", "0,0,0"), "polarization-normal"),
        (("--shells", 65), "shells"),
        (("--mtz", "in.expt"), "would replace"),
        (("--mtz", "earlier.h5"), "would replace"),
        (("--mtz", "no/such/folder.mtz"), "cannot be written"),
    ]:
        sweep.refuses("in.h5", *arguments, saying=saying)


def test_mtz_holds_corrected_rows_that_gemmi_merges(dekko):
    rows, _ = integrate_simulated(dekko, "--frames 30 --oscillation 1", "--mtz", "out.mtz")
    mtz = read_mtz(dekko.folder / "out.mtz")
    chosen = (rows["flags"] & (2 | DOUBTFUL) == 2) & (rows["partiality"] >= 0.4)
    order = np.lexsort((mtz["ROT"], mtz["L"], mtz["K"], mtz["H"]))
    corrected = rows["lp"] / rows["qe"] / rows["partiality"]
    for label, wanted in [
        ("H", rows["h"]), ("K", rows["k"]), ("L", rows["l"]),
        ("XDET", rows["x"]), ("ROT", rows["z"]),
        ("IPR", rows["i_prf"] * corrected), ("SIGI", np.sqrt(rows["var_sum"]) * corrected),
        ("BATCH", np.clip(np.floor(rows["z"]), 0, 29) + 1),
    ]:  # fmt: skip
        np.testing.assert_allclose(mtz[label][order], wanted[chosen], 1e-5, err_msg=label)

    gemmi("merge", dekko.folder / "out.mtz", dekko.folder / "merged.mtz")
    merged = read_mtz(dekko.folder / "merged.mtz")
    truth = dict(
        zip(
            zip(*(abs(rows[index]) for index in "hkl"), strict=True),
            rows["intensity"],
            strict=False,
        )
    )
    wanted = np.array(
        [truth[hkl] for hkl in zip(merged["H"], merged["K"], merged["L"], strict=True)]
    )
    assert len(wanted) < 0.8 * chosen.sum()
    assert np.corrcoef(merged["IMEAN"], wanted)[0, 1] > 0.999
    assert merged["IMEAN"].sum() == pytest.approx(wanted.sum(), rel=0.01)


def test_mtz_of_stills_and_of_nothing(stills, dekko):
    stills.result("in.h5", "--mtz", "out.mtz", "--batch-size", 2)
    assert set(read_mtz(dekko.folder / "out.mtz")["BATCH"]) == {1, 2, 3, 4, 5, 6}
    assert len(stills.rows("in.h5", "--mtz", "out.mtz", "--d-min", 500)["h"]) == 0
    assert "Number of Reflections = 0" in gemmi("mtz", dekko.folder / "out.mtz")


@pytest.mark.skipif(not os.environ.get("DEKKO_CASES"), reason="needs the reference cases")
def test_mtz_agrees_with_the_export_of_dials(dekko):
    case = Path(os.environ["DEKKO_CASES"], "bragg/sim_rotation").resolve()
    dekko(
        "integrate",
        case / "input.h5",
        "--config",
        case / "options.toml",
        "--mtz",
        "out.mtz",
        "-o",
        "out.h5",
    )
    paths = [dekko.folder / "out.mtz", case / "dials_unmerged.mtz"]
    ours, theirs = map(read_mtz, paths)
    where = {hkl: row for row, hkl in enumerate(zip(ours["H"], ours["K"], ours["L"], strict=True))}
    own = np.array(
        [where.get(hkl, -1) for hkl in zip(theirs["H"], theirs["K"], theirs["L"], strict=True)]
    )
    assert (own >= 0).mean() > 0.98
    strong = (own >= 0) & (theirs["I"] > 10 * theirs["SIGI"])
    for label, tolerance in [
        ("I", 0.003),
        ("IPR", 0.003),
        ("LP", 1e-4),
        ("QE", 1e-4),
        ("ROT", 1e-4),
    ]:
        ratios = ours[label][own[strong]] / theirs[label][strong]
        assert np.nanmedian(ratios) == pytest.approx(1, abs=tolerance), label

    def header(path):
        """The cell, the angles and the orientation of one batch."""
        text = gemmi("mtz", "-B", 7, path).split("Unit cell parameters:")[1]
        return [float(word) for word in text.split() if word[-1].isdigit()]

    assert header(paths[0]) == pytest.approx(header(paths[1]), abs=2e-3)
