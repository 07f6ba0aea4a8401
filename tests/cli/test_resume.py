"""Runs that are killed or fill the disk, and --resume."""

import os
import random
import re
import resource
import shutil
import signal
import struct
import subprocess
import time

import h5py
import numpy as np
import pytest
from jobs import JOBS, SEED, SPOTS, STARS, STILLS, Job, every_job, findings

OUTPUT = ("--batch-size", 1, "-o", "out.h5")


def size_of(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def saved_items(dekko):
    """A batch's record ends with its first item, its number of items and two checksums."""
    try:
        content = (dekko.folder / "out.h5.resume").read_bytes()
    except FileNotFoundError:
        return 0
    ends = [content.find(b"\n") + 1]
    while (end := ends[-1] + 12 + int.from_bytes(content[ends[-1] :][:8], "little")) <= len(
        content
    ):
        ends.append(end)
    return sum(struct.unpack_from("qq", content, ends[-1] - 28)) if len(ends) > 2 else 0


def wait_for_checkpoint(dekko, process, items):
    while process.poll() is None and saved_items(dekko) < items:
        time.sleep(0.0001)


def start_and_signal(dekko, arguments, number, items):
    """Signals a run once its checkpoint has those items. A run that ends first is tried again."""
    output = dekko.folder / "out.h5"
    for _ in range(50):
        output.write_text("earlier")
        launch = dekko.launch([*arguments, "--quiet", *OUTPUT], threads=1)
        process = subprocess.Popen(**launch, preexec_fn=lambda: os.nice(3))
        wait_for_checkpoint(dekko, process, items)
        process.send_signal(signal.SIGSTOP)
        if process.returncode is None:
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if output.read_bytes() == b"earlier":
            assert process.poll() is None
            process.send_signal(number)
            return process
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    raise AssertionError("every run ended before it could be stopped")


def kill(dekko, arguments, number, items):
    process = start_and_signal(dekko, arguments, number, items)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == -number
    assert (dekko.folder / "out.h5").read_text() == "earlier"


def fill_disk(dekko, arguments, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    (dekko.folder / "out.h5").write_text("earlier")
    message = dekko(*arguments, *OUTPUT, status=1, preexec_fn=limit).stderr
    assert re.fullmatch("dekko: .*cannot be written.*\n", message)
    assert (dekko.folder / "out.h5").read_text() == "earlier"
    return message


def resume(dekko, job, arguments, **options):
    """Checks the result, and returns the number of items that were not done again."""
    summary = dekko(*arguments, "--resume", "-o", "out.h5", **options).stdout
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")
    assert findings(summary) == job.summary
    assert [path.name for path in dekko.folder.glob("out.h5*")] == ["out.h5"]
    return int(re.search(r"resumed +after (\d+)", summary)[1])


def payload(dekko):
    """The bytes of the output's values, or fewer if they are compressed."""
    values = sum(len(content) for _, _, content in dekko.datasets("whole.h5").values())
    return min(values, size_of(dekko.folder / "whole.h5"))


def disk_of(paths):
    return 512 * sum({path.stat().st_ino: path.stat().st_blocks for path in paths}.values())


def stopped_half_way(dekko, job=SEED):
    arguments = job.prepare(dekko)
    kill(dekko, arguments, signal.SIGTERM, job.items // 2)
    return arguments


@every_job
def test_runs_killed_at_random_points_resume_to_the_same_bits(dekko, job):
    arguments = job.prepare(dekko)
    chance = random.Random(job.name)
    for number in signal.SIGTERM, signal.SIGKILL:
        # A resumed run is killed in its turn.
        kill(dekko, arguments, number, job.items * chance.uniform(0.001, 0.4))
        kill(dekko, [*arguments, "--resume"], number, job.items * chance.uniform(0.4, 0.7))
        assert bool(list(dekko.folder.glob("*.partial"))) == (number == signal.SIGKILL)
        saved = saved_items(dekko)
        assert resume(dekko, job, arguments) == saved > 0


@every_job
def test_several_ranks_resume_the_run_of_one(dekko, job):
    assert resume(dekko, job, stopped_half_way(dekko, job), ranks=2) > 0


@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_rank_ends_the_launch_and_other_ranks_resume(dekko, victim, number):
    job = Job("long", "seeding --pile-up 4 --events 600")
    arguments = job.prepare(dekko)
    items = job.items * random.Random(victim + number).uniform(0.02, 0.2)
    (dekko.folder / "out.h5").write_text("earlier")
    launch = dekko.launch([*arguments, *OUTPUT], ranks=3)
    note_pid = 'echo $$ > pid${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec "$0" "$@"'
    launch["args"][3:3] = ["sh", "-c", note_pid]
    with subprocess.Popen(**launch) as launcher:
        wait_for_checkpoint(dekko, launcher, items)
        os.kill(int((dekko.folder / f"pid{victim}").read_text()), number)
    assert launcher.returncode != 0
    assert (dekko.folder / "out.h5").read_text() == "earlier"
    assert resume(dekko, job, arguments, ranks=2) > 0


@every_job
def test_a_run_that_filled_the_disk_resumes(dekko, job):
    arguments = job.prepare(dekko)
    room = int(payload(dekko) * random.Random(job.name).uniform(0.5, 0.9))
    promised = re.search(r"--resume carries on after (\d+)", fill_disk(dekko, arguments, room))
    assert resume(dekko, job, arguments) == int(promised[1]) > 0


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU]
)
def test_a_schedulers_signal_leaves_only_the_checkpoint(dekko, number):
    arguments = SEED.prepare(dekko)
    kill(dekko, arguments, number, SEED.items // 2)
    assert not list(dekko.folder.glob("*.partial"))
    assert resume(dekko, SEED, arguments) > 0


def test_the_checkpoint_is_as_private_as_the_output(dekko):
    arguments = SEED.prepare(dekko)
    (dekko.folder / "out.h5").touch(0o600)
    kill(dekko, arguments, signal.SIGKILL, SEED.items // 2)
    assert [path.stat().st_mode & 0o777 for path in dekko.folder.glob("out.h5*")] == [0o600] * 4


def test_a_late_refusal_keeps_the_finished_batches(dekko):
    arguments = SEED.prepare(dekko)
    dekko("simulate", "seeding", "--pile-up", 100, "-o", "large.h5")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        del file["particles"]
        points = file["spacepoints"]
        with h5py.File(dekko.folder / "large.h5") as large:
            for name in list(points):
                old, more = points.pop(name)[()], large["spacepoints"][name][()]
                points[name] = np.append(old, old[-1] + more[1:] if name == "offsets" else more)
    SEED.summary = findings(dekko(*arguments, "-o", "whole.h5").stdout)
    message = dekko(*arguments, "--max-memory", "4MiB", *OUTPUT, status=2).stderr
    promised = re.search(r"raise --max-memory, and --resume carries on after (\d+)", message)
    assert resume(dekko, SEED, arguments) == int(promised[1]) > 25


def test_inputs_may_be_copied_and_renamed_and_side_outputs_added(dekko):
    job = Job("stills", STILLS, SPOTS)
    stopped_half_way(dekko, job)
    (dekko.folder / "node").mkdir()
    for ending in "h5", "expt":
        shutil.copyfile(dekko.folder / f"in.{ending}", dekko.folder / f"node/staged.{ending}")
    abandoned = dekko.folder / "out.mtz.123.partial"
    abandoned.write_text("half")
    arguments = SPOTS.replace("in.", "node/staged.").split()
    summary = dekko(*arguments, "--mtz", "out.mtz", "--resume", "-o", "out.h5").stdout
    assert int(re.search(r"resumed +after (\d+)", summary)[1]) > 0
    dekko(*arguments, "--mtz", "whole.mtz", "-o", "whole.h5")
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")
    assert (dekko.folder / "out.mtz").read_bytes() == (dekko.folder / "whole.mtz").read_bytes()
    assert not abandoned.exists()


@pytest.mark.parametrize("padding", [0, 100 << 20])
def test_resume_refuses_other_content_of_the_same_size_and_time(dekko, padding):
    arguments = SEED.prepare(dekko)
    source = dekko.folder / "in.h5"
    os.truncate(source, size_of(source) + padding)
    kill(dekko, arguments, signal.SIGTERM, SEED.items // 2)
    status = source.stat()
    if padding:
        # Samples cannot show that a large file is unchanged, so its time counts too.
        os.utime(source, (0, 0))
        assert "from 1970" in dekko(*arguments, "--resume", *OUTPUT, status=2).stderr
        with source.open("r+b") as file:
            file.seek(-1, os.SEEK_END)
            file.write(b"1")
    else:
        with h5py.File(source, "r+") as file:
            file["spacepoints/x"][1000] += 1
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert size_of(source) == status.st_size
    assert "the input in.h5 was" in dekko(*arguments, "--resume", *OUTPUT, status=2).stderr


def test_a_damaged_checkpoint_gives_the_batches_before_the_damage(dekko):
    arguments = stopped_half_way(dekko)
    checkpoint = dekko.folder / "out.h5.resume"
    whole, values = checkpoint.read_bytes(), (dekko.folder / "out.h5.resume-values").read_bytes()
    saved = resume(dekko, SEED, arguments)
    chance = random.Random(8)
    for place in 0, 5, 22, 500, *(chance.randrange(len(whole) // 2) for _ in range(4)):
        flipped = whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :]
        zeroed = whole[:place].ljust(len(whole), b"\0")
        for damaged in whole[:place], zeroed, *[flipped] * (place > 20):
            checkpoint.write_bytes(damaged)
            (dekko.folder / "out.h5.resume-values").write_bytes(values)
            assert resume(dekko, SEED, arguments) < saved


@pytest.mark.parametrize("damage", ["flipped", "cut", "removed"])
def test_damaged_values_are_made_again_and_the_next_resume_keeps_them(dekko, damage):
    arguments = stopped_half_way(dekko)
    values = dekko.folder / "out.h5.resume-values"
    with h5py.File(dekko.folder / "whole.h5") as whole:
        seed = whole["seeds/offsets"][8]
        place = values.read_bytes().index(whole["seeds/pt"][seed : seed + 4].tobytes())
    with values.open("r+b") as file:
        file.seek(place)
        file.write(b"1234") if damage == "flipped" else file.truncate()
    if damage == "removed":
        values.unlink()
    kill(dekko, [*arguments, "--resume"], signal.SIGKILL, 22)
    assert resume(dekko, SEED, arguments) >= 22


@pytest.mark.parametrize(
    "job",
    [
        Job("seed", "seeding --pile-up 20 --events 60", "seed in.h5"),
        Job("columns", "seeding --pile-up 20 --events 60", "seed in.h5 --columns pt,middle"),
        Job("sensor", "sensor --size 512,384 --frames 30", "sensor in.h5 --seed 1"),
    ],
    ids=lambda job: job.name,
)
def test_a_run_and_its_resumption_need_only_the_outputs_disk(dekko, job):
    arguments = job.prepare(dekko)
    values = dekko.folder / "out.h5.resume-values"
    kill(dekko, arguments, signal.SIGKILL, job.items * 0.4)
    kill(dekko, [*arguments, "--resume"], signal.SIGKILL, job.items * 0.6)
    inode = values.stat().st_ino
    # A second copy would take twice the saved share.
    share = saved_items(dekko) / job.items
    taken = disk_of(dekko.folder.glob("out.h5*"))
    assert taken < 1.5 * share * disk_of([dekko.folder / "whole.h5"])
    assert resume(dekko, job, arguments) >= job.items * 0.6
    assert (dekko.folder / "out.h5").stat().st_ino == inode


def test_a_failed_replay_loses_no_later_batch(dekko):
    arguments = stopped_half_way(dekko)
    saved = saved_items(dekko)
    fill_disk(dekko, [*arguments, "--resume"], size_of(dekko.folder / "whole.h5") // 4)
    assert resume(dekko, SEED, arguments) == saved


@pytest.mark.parametrize("change", ["second name", "mode"])
def test_values_that_cannot_become_the_output_are_copied(dekko, change):
    arguments = stopped_half_way(dekko)
    values, saved = dekko.folder / "out.h5.resume-values", saved_items(dekko)
    (dekko.folder / "out.h5").chmod(0o600 if change == "mode" else values.stat().st_mode)
    mode = (dekko.folder / "out.h5").stat().st_mode
    with values.open("rb") as file:
        content = file.read()
        if change == "second name":
            os.link(values, dekko.folder / "backup")
        assert resume(dekko, SEED, arguments) == saved
        assert os.pread(file.fileno(), 2 * len(content), 0) == content
    assert (dekko.folder / "out.h5").stat().st_mode == mode


def test_a_compressed_run_resumes(dekko):
    job = Job("packed", SEED.simulate, SEED.run + " --compress")
    arguments = stopped_half_way(dekko, job)
    assert "compress" in dekko(*arguments[:-1], "--resume", *OUTPUT, status=2).stderr
    assert resume(dekko, job, arguments) >= job.items // 2


def test_resume_refuses_changes_and_keeps_the_checkpoint(dekko):
    arguments = stopped_half_way(dekko)
    saved = (dekko.folder / "out.h5.resume").read_bytes()

    def refused(*words):
        message = dekko(*words, "--resume", *OUTPUT, status=2).stderr
        assert (dekko.folder / "out.h5.resume").read_bytes() == saved
        assert (dekko.folder / "out.h5").read_text() == "earlier"
        return message

    assert "the option min-pt was 0.4, but is now 0.5" in refused(*arguments, "--min-pt", 0.5)
    assert "explain was 17,0,1,2, but is now not set" in refused("seed", "in.h5")
    assert "the subcommand was seed" in refused("simulate", "seeding")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        file["spacepoints/x"][-1] += 1
    assert "the input in.h5 was" in refused(*arguments)
    dekko(*arguments, *OUTPUT)
    assert not (dekko.folder / "out.h5.resume").exists()


@pytest.mark.parametrize("link", ["external", "virtual"])
def test_resume_refuses_a_change_behind_a_link(dekko, link):
    arguments = SEED.prepare(dekko)
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        with h5py.File(dekko.folder / "x.h5", "w") as other:
            other["x"] = x = file["spacepoints"].pop("x")[()]
        if link == "external":
            file["spacepoints/x"] = h5py.ExternalLink("x.h5", "x")
        else:
            layout = h5py.VirtualLayout(x.shape, x.dtype)
            layout[:] = h5py.VirtualSource("x.h5", "x", x.shape)
            file.create_virtual_dataset("spacepoints/x", layout)
    assert "replace the input" in dekko(*arguments, "-o", "x.h5", status=2).stderr
    kill(dekko, arguments, signal.SIGTERM, SEED.items // 2)
    with h5py.File(dekko.folder / "x.h5", "r+") as other:
        other["x"][0] += 1
    assert "the input x.h5 was" in dekko(*arguments, "--resume", *OUTPUT, status=2).stderr


@pytest.mark.parametrize("ranks", [1, 2])
def test_resume_reads_back_a_drawn_seed(dekko, ranks):
    dekko("simulate", *STARS.split(), "-o", "in.h5")
    command = ("sensor", "in.h5", "--read-noise", 3)
    fill_disk(dekko, command, 500_000)
    summary = dekko(*command, "--resume", *OUTPUT, ranks=ranks).stdout
    assert int(re.search(r"resumed +after (\d+)", summary)[1]) > 0
    dekko(*command, "--seed", re.search(r"seed +(\d+)", summary)[1], "-o", "whole.h5")
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")


def test_resume_leaves_the_checkpoint_of_an_earlier_release(dekko):
    arguments = stopped_half_way(dekko, SEED)
    checkpoint = dekko.folder / "out.h5.resume"
    earlier = b"dekko checkpoint 1\n" + checkpoint.read_bytes().partition(b"\n")[2]
    checkpoint.write_bytes(earlier)
    assert "an earlier release" in dekko(*arguments, "--resume", *OUTPUT, status=2).stderr
    assert checkpoint.read_bytes() == earlier
    dekko(*arguments, *OUTPUT)


def test_resume_refuses_another_part(dekko):
    arguments = stopped_half_way(dekko, SEED)
    assert "part" in dekko(*arguments, "--part", "1/2", "--resume", *OUTPUT, status=2).stderr


def test_resume_refuses_other_bands(dekko):
    arguments = stopped_half_way(dekko, next(job for job in JOBS if job.name == "bands"))
    message = dekko(*arguments, "--max-memory", "2MiB", "--resume", *OUTPUT, status=2).stderr
    assert "max-memory" in message


@pytest.mark.parametrize("locking", ["BEST_EFFORT", "FALSE"])
def test_resume_leaves_a_living_run_alone(dekko, monkeypatch, locking):
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", locking)
    arguments = SEED.prepare(dekko)
    with start_and_signal(dekko, arguments, signal.SIGSTOP, SEED.items // 2) as process:
        try:
            message = dekko(*arguments, "--resume", *OUTPUT, status=2).stderr
        finally:
            process.send_signal(signal.SIGCONT)
    assert "has not ended" in message
    assert process.returncode == 0
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")


def test_without_a_checkpoint_resume_starts_at_the_beginning(dekko):
    arguments = SEED.prepare(dekko)
    assert "resume" not in fill_disk(dekko, [*arguments, "--checkpoint=false"], 50_000)
    assert resume(dekko, SEED, arguments) == 0


@pytest.mark.parametrize("name", ["earlier.h5.resume", "earlier.h5.resume-values"])
def test_another_file_of_the_checkpoints_name_is_safe(dekko, name):
    (dekko.folder / name).write_text("my notes")
    dekko.refuses("simulate", "seeding", saying="is not a checkpoint")
    assert (dekko.folder / name).read_text() == "my notes"
