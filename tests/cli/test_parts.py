"""Several inputs, --part and --columns give the rows of one whole run."""

import resource

import h5py
import numpy as np
import pytest
from jobs import CAMERA, CELLS, JOBS, MUONS, POINTS, SERIES, SPOTS, STARS, STILLS, SWEEP

UNCUT = {"emva": "whole series", "sweep": "cannot cut a sweep", "simulate-bragg": "cannot cut"}


def joined(dekko, names):
    """The datasets of these files, one after another."""
    parts = [dekko.datasets(name) for name in names]
    whole = {}
    for path, (kind, shape, content) in parts[0].items():
        if path.startswith("geometry"):
            whole[path] = (kind, shape, content)
            continue
        values = [np.frombuffer(p[path][2], kind).reshape(p[path][1]) for p in parts]
        if path.endswith("offsets"):
            values = [[0], np.cumsum(np.concatenate([np.diff(v) for v in values]))]
        array = np.concatenate(values).astype(kind)
        whole[path] = (kind, array.shape, array.tobytes())
    return whole


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_the_parts_of_a_job_join_to_the_whole(dekko, job):
    arguments = job.prepare(dekko)
    if job.name in UNCUT:
        dekko.refuses(*arguments, "--part", "1/3", saying=UNCUT[job.name])
        return
    for i in range(3):
        dekko(*arguments, "--part", f"{i}/3", "-o", f"{i}.h5")
    assert joined(dekko, ["0.h5", "1.h5", "2.h5"]) == dekko.datasets("whole.h5")


def test_more_parts_than_events_and_parts_that_mean_nothing(dekko):
    dekko("simulate", "seeding", "--pile-up", 2, "--events", 2, "-o", "in.h5")
    dekko("seed", "in.h5", "-o", "whole.h5")
    for i in range(3):
        dekko("seed", "in.h5", "--part", f"{i}/3", "-o", f"{i}.h5")
    assert joined(dekko, ["0.h5", "1.h5", "2.h5"]) == dekko.datasets("whole.h5")
    for part in ["3/3", "-1/2", "1", "0/0", "a/b", "1/2/3"]:
        dekko.refuses("seed", "in.h5", f"--part={part}", saying="part must be I/N")


def test_the_mtz_rows_of_the_parts_are_those_of_the_whole(dekko):
    dekko("simulate", *STILLS.split(), "-o", "in.h5")

    def rows(*more):
        dekko(*SPOTS.split(), *more, "--mtz", "out.mtz", "-o", "out.h5")
        content = (dekko.folder / "out.mtz").read_bytes()
        end = 4 * (int.from_bytes(content[4:8], "little") - 1)
        return [content[at : at + 68] for at in range(80, end, 68)]

    whole = rows()
    assert len(whole) > 100
    assert sorted(rows("--part", "0/2") + rows("--part", "1/2")) == sorted(whole)


@pytest.mark.parametrize(
    ("made", "run"),
    [
        (POINTS, "seed"),
        (CELLS, "cluster"),
        (MUONS, "segments"),
        (STARS, CAMERA.replace("in.h5", "")),
    ],
    ids=["seed", "cluster", "segments", "sensor"],
)
def test_several_files_are_one_input(dekko, made, run):
    dekko("simulate", *made.split(), "-o", "in.h5")
    dekko(*run.split(), "in.h5", "-o", "whole.h5")
    names = [f"in{i}.h5" for i in range(4)]
    for i, name in enumerate(names):
        dekko("simulate", *made.split(), "--part", f"{i}/4", "-o", name)
    dekko(*run.split(), *names, "-o", "out.h5", "--batch-size", 5)
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")
    for i in range(3):
        dekko(*run.split(), *names, "--part", f"{i}/3", "-o", f"{i}.h5")
    assert joined(dekko, ["0.h5", "1.h5", "2.h5"]) == dekko.datasets("whole.h5")
    dekko(*run.split(), *names, "-o", names[2], status=2)
    dekko(*run.split(), *names, "-o", "ranks.h5", ranks=2, threads=1)
    assert dekko.datasets("ranks.h5") == dekko.datasets("whole.h5")


@pytest.mark.parametrize("made", [SWEEP, STILLS], ids=["sweep", "stills"])
def test_blocks_may_span_files_of_packed_and_plain_frames(dekko, made):
    dekko("simulate", *made.split(), "-o", "in.h5")
    run = [*SPOTS.replace("in.h5", "").split(), "--block-frames", 4]
    dekko(*run, "in.h5", "-o", "whole.h5")
    names = []
    with h5py.File(dekko.folder / "in.h5") as source:
        frames = source["entry/data/data"]
        for first, end, packed in [(0, 6, True), (6, 7, False), (7, 18, True), (18, 30, False)]:
            names.append(f"from{first}.h5")
            with h5py.File(dekko.folder / names[-1], "w") as file:
                source.copy("entry/instrument", file.require_group("entry"))
                options = {"compression": 32008, "compression_opts": (0, 2)} if packed else {}
                chunks = (1, *frames.shape[1:])
                file.create_dataset(
                    "entry/data/data", data=frames[first:end], chunks=chunks, **options
                )
    for size in (0, 1):
        dekko(*run, *names, "--batch-size", size, "-o", "out.h5")
        assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")
    dekko.refuses(*run, *names[:3], saying="needs frame")


def test_an_exposure_series_may_lie_in_several_files(dekko):
    dekko("simulate", *SERIES.split(), "-o", "in.h5")
    run = [*CAMERA.replace("in.h5", "").split(), "--emva"]
    dekko(*run, "in.h5", "-o", "whole.h5")
    with h5py.File(dekko.folder / "in.h5") as source:
        for name, rows in [("a.h5", slice(7)), ("b.h5", slice(7, None))]:
            with h5py.File(dekko.folder / name, "w") as file:
                file["response"] = source["response"][()]
                for path in ["photo", "dark", *(f"exposures/{c}" for c in source["exposures"])]:
                    file[path] = source[path][rows]
    dekko(*run, "a.h5", "b.h5", "-o", "out.h5")
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")


def test_files_that_do_not_go_together_are_refused(dekko):
    dekko("simulate", "topo", "--n-phi", 32, "-o", "a.h5")
    dekko("simulate", "topo", "--n-phi", 32, "-o", "b.h5")
    with h5py.File(dekko.folder / "b.h5", "r+") as file:
        file["geometry/grid/sigma"][0] *= 2
    dekko.refuses(
        "cluster", "a.h5", "b.h5", saying="b.h5: /geometry/noise/sigma: differs from that of a.h5"
    )
    dekko("cluster", "a.h5", "b.h5", "--geometry", "a.h5", "-o", "out.h5")

    dekko("simulate", "seeding", "--pile-up", 1, "--events", 3, "-o", "a.h5")
    dekko("simulate", "seeding", "--pile-up", 1, "--events", 3, "-o", "b.h5")
    with h5py.File(dekko.folder / "b.h5", "r+") as file:
        file["spacepoints/x"][file["spacepoints/offsets"][1]] = np.nan
    dekko.refuses("seed", "a.h5", "b.h5", saying="b.h5: /spacepoints/x, event 1, row 0")
    with h5py.File(dekko.folder / "b.h5", "r+") as file:
        del file["particles"]
    dekko.refuses("seed", "a.h5", "b.h5", saying="b.h5: /particles: is missing, unlike in a.h5")

    np.save(dekko.folder / "a.npy", np.ones((4, 5)))
    np.save(dekko.folder / "b.npy", np.ones((5, 4)))
    dekko.refuses("sensor", "a.npy", "b.npy", saying="b.npy: /photo: differs from that of a.npy")


def test_more_files_than_may_be_open(dekko):
    stack = np.random.default_rng(1).uniform(0, 99, (150, 4, 5))
    np.save(dekko.folder / "all.npy", stack)
    for i, frame in enumerate(stack):
        np.save(dekko.folder / f"{i}.npy", frame)
    dekko("sensor", "all.npy", "--seed", 1, "-o", "whole.h5")
    names = [f"{i}.npy" for i in range(len(stack))]

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    dekko("sensor", *names, "--seed", 1, "-o", "out.h5", preexec_fn=limit)
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")


def test_columns_leaves_only_those_with_their_offsets(dekko):
    dekko("simulate", *POINTS.split(), "-o", "in.h5")
    dekko("seed", "in.h5", "-o", "whole.h5")
    whole = dekko.datasets("whole.h5")
    summary = dekko("seed", "in.h5", "--columns", "seeds/pt,top,quality,number", "-o", "out.h5")
    kept = {"seeds/offsets", "seeds/pt", "seeds/top"} | {
        n for n in whole if n.startswith("quality")
    }
    assert dekko.datasets("out.h5") == {name: whole[name] for name in kept}
    assert "give no number" in summary.stderr
    assert "triplets" in summary.stdout
    dekko.refuses("seed", "in.h5", "--columns", "seeds/ptt", saying="did you mean seeds/pt?")


def test_columns_leaves_the_mtz_file_whole(dekko):
    dekko("simulate", *SWEEP.split(), "-o", "in.h5")
    dekko(*SPOTS.split(), "--mtz", "whole.mtz", "-o", "whole.h5")
    dekko(*SPOTS.split(), "--mtz", "out.mtz", "--columns", "profiles/shell", "-o", "out.h5")
    assert list(dekko.datasets("out.h5")) == ["profiles/shell"]
    assert (dekko.folder / "out.mtz").read_bytes() == (dekko.folder / "whole.mtz").read_bytes()
