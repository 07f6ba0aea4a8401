"""Files that the first release (commit ce5050a) wrote open whole, and give its results again."""

import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import dekko as package
from dekko.plot._files import picture_of

CAMERA = "sensor --seed 1 --full-well 8000 --read-noise 3 --black-level 50 --prnu 0.01"
# NAME-in.h5 is from the first command and NAME-out.h5 from the second. Third is the upgrade step.
RUNS = {
    "seeding": (
        "simulate seeding --pile-up 1 --events 2",
        "seed",
        "--theta-estimate chord --max-seeds-per-spm-conf 5",
    ),
    "topo": (
        "simulate topo --n-phi 128 --pile-up 1 --events 2 --zero-suppression 3.5",
        "cluster",
        "--bad-cells edge",
    ),
    "sensor": ("simulate sensor --size 24,16 --frames 2", CAMERA, "--generator xorshift"),
    "emva": (
        "simulate sensor --scene emva --size 24,22 --steps 14 --spatial-frames 4 --peak 9000",
        CAMERA + " --emva",
        "--generator xorshift",
    ),
    "bragg": (
        "simulate bragg --size 100,90 --frames 4 --bits 16 --resolution 4",
        "integrate --experiments bragg-in.expt",
        "",
    ),
    "muon": ("simulate muon --events 2 --buckets 4", "segments --write-points", ""),
}


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_stored_files(dekko, name):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        for member in archive:
            (dekko.folder / member.name).write_bytes(archive.extractfile(member).read())
    source, result = (dekko.folder / f"{name}-{end}.h5" for end in ("in", "out"))
    stored = dekko.datasets(result)
    loaded = package.load(result)
    with h5py.File(result) as file:
        for path in stored:
            group, _, column = path.rpartition("/")
            table = loaded[group] if group else loaded
            values = table.offsets if column == "offsets" else table[column]
            np.testing.assert_array_equal(values, file[path][()], strict=True)
    assert picture_of(result, source, None).axes[0].has_data()

    _, command, upgrade = RUNS[name]
    dekko(*command.split(), source, *upgrade.split(), "-o", "again.h5")
    again = dekko.datasets("again.h5")
    # The figures of EMVA 1288 have been corrected, but not the curve that they come from. Bragg
    # spots have a better method, but the same predictions.
    kept = [path for path in stored if path[:5] != "emva/"]
    if name == "bragg":
        kept = [f"reflections/{column}" for column in ("offsets", "h", "x", "z", "frame_end", "lp")]
    assert [path for path in kept if stored[path] != again[path]] == []
    assert stored.keys() <= again.keys()
