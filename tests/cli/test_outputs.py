"""What a run does to the files that it replaces."""

import os
import resource
import stat
import struct
import subprocess

import h5py
import pytest
from jobs import POINTS, SPOTS, SWEEP

CELLS = "topo --n-phi 32 --pile-up 5 --events 2"
# What makes the input, the command, another option for it, and its side output.
PAIRS = {
    "mtz": (SWEEP, SPOTS + " --mtz side", "--gain 2", "side"),
    "geometry": (CELLS, "cluster in.h5 --write-geometry side", "--seed-threshold 5", "side"),
    "experiments": (SWEEP, "simulate " + SWEEP, "--seed 7", "out.expt"),
}
every_pair = pytest.mark.parametrize(("made", "run", "other", "side"), PAIRS.values(), ids=PAIRS)


def state_of(folder):
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in folder.iterdir()}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@every_pair
def test_a_disk_that_fills_at_the_very_end_changes_no_output(dekko, made, run, other, side):
    dekko("simulate", *made.split(), "-o", "in.h5")
    command = (*run.split(), "--checkpoint=false", "-o", "out.h5")
    dekko(*command, *other.split())
    room = max((dekko.folder / name).stat().st_size for name in ("out.h5", side)) - 1
    dekko(*command)
    earlier = state_of(dekko.folder)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    dekko(*command, *other.split(), status=1, preexec_fn=limit)
    assert state_of(dekko.folder) == earlier


@every_pair
def test_outputs_follow_links_and_keep_modes(dekko, made, run, other, side):
    dekko("simulate", *made.split(), "-o", "in.h5")
    scratch = dekko.folder / "scratch"
    scratch.mkdir()
    modes = {"out.h5": 0o600, side: 0o664}
    for name in modes:
        (dekko.folder / name).symlink_to(f"scratch/{name}.link")
        (scratch / f"{name}.link").symlink_to(name)
    dekko(*run.split(), "-o", "out.h5", preexec_fn=lambda: os.umask(0o027))
    for name, mode in modes.items():
        assert mode_of(scratch / name) == 0o640
        (scratch / name).chmod(mode)
    dekko(*run.split(), *other.split(), "-o", "out.h5")
    assert all((dekko.folder / name).is_symlink() for name in modes)
    assert {name: mode_of(scratch / name) for name in modes} == modes
    assert len(list(scratch.iterdir())) == 4


def test_an_output_keeps_its_owner_and_its_access_list(dekko):
    output = dekko.folder / "out.h5"
    output.touch()
    # Linux's layout: a version, then the owner, a user, the group, the mask and all others.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.chown(output, 4321, 4322)
        os.setxattr(output, "system.posix_acl_access", access)
    except OSError:
        pytest.skip("needs root, and a file system with access lists")
    dekko("simulate", *POINTS.split(), "-o", output)
    assert h5py.is_hdf5(output)
    assert (output.stat().st_uid, output.stat().st_gid, mode_of(output)) == (4321, 4322, 0o640)
    assert os.getxattr(output, "system.posix_acl_access") == access


def test_a_write_protected_output_is_refused(dekko):
    output = dekko.folder / "out.h5"
    output.write_text("earlier")
    output.chmod(0o444)
    launch = dekko.launch(["simulate", *POINTS.split(), "-o", "out.h5"])
    if os.geteuid() == 0:
        launch["args"][:0] = ["setpriv", "--bounding-set=-dac_override"]
    result = subprocess.run(**launch, capture_output=True, text=True, check=False)
    assert (result.returncode, output.read_text()) == (2, "earlier")
    assert "out.h5: cannot be written: Permission denied" in result.stderr


def test_a_simulation_spares_a_model_that_shares_its_name(dekko):
    model = dekko.folder / "earlier.expt"
    text = '{"imageset": [{"__id__": "ImageSet", "images": ["earlier.h5"]}]}'
    model.write_text(text)
    dekko.refuses("simulate", *SWEEP.split(), saying=["earlier.expt", "has not written"])
    assert model.read_text() == text


def test_paths_in_an_option_file_start_at_its_folder(dekko):
    (dekko.folder / "options").mkdir()
    dekko("simulate", *SWEEP.split(), "-o", "options/in.h5")
    dekko(*SPOTS.replace("in.", "options/in.").split(), "-o", "wanted.h5")
    dekko("simulate", *SWEEP.split(), "--seed", 7, "-o", "in.h5")
    (dekko.folder / "options/in.h5").replace(dekko.folder / "in.h5")
    options = '[integrate]\nexperiments = "in.expt"\nmtz = "out.mtz"\nmin-references = 3\n'
    (dekko.folder / "options/run.toml").write_text(options)
    dekko("integrate", "in.h5", "--config", "options/run.toml", "-o", "out.h5")
    assert dekko.datasets("out.h5") == dekko.datasets("wanted.h5")
    assert (dekko.folder / "options/out.mtz").exists()


def test_a_summary_that_cannot_be_printed_is_a_failure(dekko):
    with open("/dev/full", "w") as full:
        launch = dekko.launch(["simulate", *POINTS.split(), "-o", "out.h5"])
        result = subprocess.run(**launch, stdout=full, stderr=subprocess.PIPE, check=False)
    assert result.returncode == 1
    assert b"standard output" in result.stderr
