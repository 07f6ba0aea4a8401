"""What the program does with files, Python does with files and with batches."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from comparing import assert_same_bits

import dekko as package

SWEEP = {"size": (200, 180), "frames": 14, "resolution": 4}
EVENTS = {
    "seed": lambda **range: package.simulate_seeding(pile_up=3, **range),
    "cluster": lambda **range: package.simulate_topo(n_phi=32, zero_suppression=1, **range),
    "segments": lambda **range: package.simulate_muon(buckets=5, **range),
}


@pytest.mark.parametrize("name", EVENTS)
def test_batches_give_the_rows_of_one_call(tmp_path, name):
    run, simulate = getattr(package, name), EVENTS[name]
    wanted = run(simulate(events=6))

    def batches():
        return (simulate(first_event=first, events=n) for first, n in [(0, 1), (1, 0), (1, 5)])

    assert_same_bits(run(batches()), wanted)
    assert_same_bits(run(batches(), output=tmp_path / "out.h5"), wanted)
    assert_same_bits(run(simulate(events=6), batch_size=4), wanted)
    simulate(events=2, output=tmp_path / "a.h5")
    simulate(first_event=2, events=4, output=tmp_path / "b.h5")
    assert_same_bits(run([tmp_path / "a.h5", tmp_path / "b.h5"], batch_size=3), wanted)
    assert_same_bits(run(simulate(events=6), part=(1, 2)), run(simulate(first_event=3, events=3)))


def test_a_stream_yields_each_batch_and_frees_its_object(tmp_path):
    batches = [EVENTS["seed"](first_event=i) for i in range(3)]
    finder = package.SeedFinder(columns=["pt"])
    parts = list(finder.stream(batches, output=tmp_path / "out.h5"))
    for part, batch in zip(parts, batches, strict=True):
        assert list(part) == ["seeds"]
        assert_same_bits(part, finder(batch))
    assert_same_bits(package.load(tmp_path / "out.h5"), finder(batches))
    unfinished = finder.stream(batches, output=tmp_path / "never.h5")
    next(unfinished)
    with pytest.raises(ValueError, match="middle of a stream"):
        finder(batches[0])
    unfinished.close()
    finder(batches[0])
    assert os.listdir(tmp_path) == ["out.h5"]


def test_batches_that_would_leave_an_output_ragged_are_refused(tmp_path):
    events = EVENTS["seed"]()
    for output in (None, tmp_path / "out.h5"):
        with pytest.raises(ValueError, match=r"but before it gave .*quality"):
            package.seed([events, {"spacepoints": events["spacepoints"]}], output=output)
    with pytest.raises(ValueError, match="has no batch"):
        package.seed(iter([]), output=tmp_path / "out.h5")
    assert not os.listdir(tmp_path)


def test_frames_from_batches(tmp_path):
    photo = np.random.default_rng(1).uniform(0, 99, (7, 20, 30))
    wanted = package.sensor({"photo": photo}, seed=1, prnu=0.1)
    for output in (None, tmp_path / "out.h5"):
        batches = ({"photo": part} for part in (photo[:3], photo[3], photo[4:]))
        assert_same_bits(package.sensor(batches, seed=1, prnu=0.1, output=output), wanted)
    big = {"photo": np.full((2, 600, 500), 9.0), "offset": np.linspace(-9, 0, 600)[:, None]}
    assert_same_bits(package.sensor(big, seed=1, max_memory="1MiB"), package.sensor(big, seed=1))
    with pytest.raises(ValueError, match="frames of one size"):
        package.sensor([{"photo": photo}, {"photo": photo[:, 1:]}])


def arriving(data, first=None):
    """Frame by frame, in one buffer that is used again."""
    buffer = np.empty_like(data["images"][0])
    for i, frame in enumerate(data["images"]):
        buffer[...] = frame
        yield {"images": buffer} | ({"mask": data["mask"]} | (first or {}) if i == 0 else {})


@pytest.mark.parametrize("oscillation", [0.5, 0])
def test_spots_and_mtz_from_a_file_and_from_frames_as_they_arrive(dekko, oscillation):
    folder = dekko.folder
    package.simulate_bragg(**SWEEP, oscillation=oscillation, output=folder / "in.h5")
    dekko(
        "integrate",
        "in.h5",
        "--experiments=in.expt",
        "--block-frames=3",
        "--mtz=a.mtz",
        "-o",
        "a.h5",
    )
    wanted = package.load(folder / "a.h5")
    options = {"experiments": folder / "in.expt", "block_frames": 3}
    data = package.read_bragg(folder / "in.h5", **options)
    for source in (
        folder / "in.h5",
        arriving(data),
        {name: data[name] for name in ("images", "mask")},
    ):
        assert_same_bits(package.integrate(source, mtz=folder / "b.mtz", **options), wanted)
        assert (folder / "b.mtz").read_bytes() == (folder / "a.mtz").read_bytes()
        (folder / "b.mtz").unlink()
    own = {name: data[name] for name in ("reflections", "setups")}
    own["detector"] = data["detector"] | {"frames": [14]}
    assert_same_bits(package.integrate(arriving(data, own), output=folder / "b.h5"), wanted)
    assert_same_bits(package.integrate(data, batch_size=1), wanted)
    with pytest.raises(ValueError, match="ends after 9 frames, but 14 are needed"):
        package.integrate(arriving(data | {"images": data["images"][:9]}), **options)


def test_a_triplet_is_explained_in_the_programs_words(dekko):
    events = package.simulate_seeding(pile_up=3, events=2, output=dekko.folder / "in.h5")
    said = dekko("seed", "in.h5", "--explain", "1,0,1,2", "--quiet", "-o", "out.h5").stdout
    for source in (events, dekko.folder / "in.h5"):
        assert said == f"explain  {package.seed(source, explain=(1, 0, 1, 2))['explain']}\n"


def test_ctrl_c_stops_a_run_which_then_resumes(tmp_path, capsys):
    package.simulate_seeding(pile_up=20, events=300, output=tmp_path / "in.h5")
    options = {"output": tmp_path / "out.h5", "batch_size": 1}

    def interrupt():
        while not (tmp_path / "out.h5.resume").exists():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        package.seed(tmp_path / "in.h5", **options)
    signal.signal(signal.SIGINT, earlier)
    assert sorted(os.listdir(tmp_path)) == ["in.h5", "out.h5.resume", "out.h5.resume-values"]
    found = package.seed(tmp_path / "in.h5", resume=True, quiet=False, **options)
    assert "resumed  after 0" not in (summary := capsys.readouterr().out)
    assert "resumed  after" in summary
    assert_same_bits(found, package.seed(tmp_path / "in.h5"))
    with pytest.raises(ValueError, match="resume needs an output, and files"):
        package.seed(EVENTS["seed"](), resume=True, **options)


def test_memory_does_not_grow_with_a_file(tmp_path):
    np.save(tmp_path / "in.npy", np.ones((512, 512), "f4"))

    def peak_megabytes(frames):
        code = (
            "import dekko\n"
            f"dekko.sensor('in.npy', frames={frames}, max_memory='8MiB', output='o.h5')\n"
            "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        )
        return int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)) / 1000

    # The longer output has 150 MB more.
    assert peak_megabytes(220) < peak_megabytes(20) + 30
