"""Several MPI ranks on one job."""

import contextlib
import os
import pty
import re
import shlex
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from jobs import SEED, every_job, findings

BOUND = {"OMP_PROC_BIND": "spread", "OMP_PLACES": "threads"}


@every_job
def test_ranks_give_the_bits_and_the_findings_of_one_process(dekko, job):
    arguments = job.prepare(dekko)
    before = set(dekko.folder.iterdir())
    for ranks, flags in (2, ["--batch-size", 4]), (3, []):
        result = dekko(*arguments, *flags, "-o", "out.h5", ranks=ranks)
        assert result.stdout.count(f"{ranks} ranks") == 1
        assert findings(result.stdout) == job.summary
        assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")
    assert {path.name for path in set(dekko.folder.iterdir()) - before} <= {"out.h5", "out.expt"}


@pytest.mark.parametrize("events", [0, 1])
def test_more_ranks_than_events(dekko, events):
    dekko("simulate", "seeding", "--pile-up", 2, "--events", events, "-o", "in.h5")
    dekko("seed", "in.h5", "-o", "whole.h5")
    dekko("seed", "in.h5", "-o", "out.h5", ranks=3)
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")


def test_a_bad_event_on_any_rank_ends_all_with_one_message(dekko):
    arguments = SEED.prepare(dekko)
    good = (dekko.folder / "in.h5").read_bytes()
    # The first batches go to the ranks of their numbers.
    for event in 0, 1, 2, 29:
        (dekko.folder / "in.h5").write_bytes(good)
        with h5py.File(dekko.folder / "in.h5", "r+") as file:
            file["spacepoints/x"][file["spacepoints/offsets"][event]] = np.nan
        dekko.refuses(*arguments, ranks=3, saying=f"event {event}, row 0: is not finite")


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["seed", "absent.h5"], "absent.h5: cannot be read"),
        (["seed", "in.h5", "--minpt", 1], "did you mean"),
        (["seed", "in.h5", "--explain", "99,0,1,2"], "no event 99"),
    ],
)
def test_an_error_that_all_ranks_find_is_told_once(dekko, arguments, saying):
    SEED.prepare(dekko)
    dekko.refuses(*arguments, ranks=2, saying=saying)


def test_errors_of_the_first_rank_alone_end_all(dekko):
    arguments = SEED.prepare(dekko)
    result = dekko(*arguments, "-o", "absent/out.h5", ranks=2, status=2)
    assert re.fullmatch("dekko: .*cannot be written.*\n", result.stderr)
    assert "one process" in dekko("bench", *arguments, ranks=2, status=2).stderr


def in_shell(dekko, script, ranks=2, **variables):
    """Runs a script on each rank, with the program as $0."""
    launch = dekko.launch([], ranks=ranks, variables=variables)
    launch["args"][-1:] = ["bash", "-c", script, dekko.path]
    return subprocess.run(**launch, capture_output=True, text=True, timeout=900, check=False)


def test_a_full_disk_ends_all_ranks_and_one_process_resumes(dekko):
    # The limit leaves room for MPI's own files.
    words = "simulate sensor --frames 20"
    result = in_shell(dekko, f'ulimit -f 9000; exec "$0" {words} -o out.h5', ranks=3)
    assert result.returncode == 1
    assert re.fullmatch("dekko: .*too large; --resume carries on after 12 frames\n", result.stderr)
    assert "after 12 frames" in dekko(*words.split(), "--resume", "-o", "out.h5").stdout
    dekko(*words.split(), "-o", "whole.h5")
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")


def test_ranks_with_jobs_of_their_own_must_say_so(dekko):
    script = 'exec "$0" simulate seeding --pile-up 1 -o $$.h5'
    result = in_shell(dekko, script)
    assert result.returncode == 2
    assert re.fullmatch("dekko: the ranks differ in the output.*DEKKO_ALONE.*\n", result.stderr)
    assert not list(dekko.folder.iterdir())
    assert in_shell(dekko, script, DEKKO_ALONE="1").returncode == 0
    assert len(list(dekko.folder.iterdir())) == 2


def test_a_launcher_that_mpi_does_not_know_is_refused(dekko):
    variables = dekko.launch([], ranks=2)["env"] | {"PMI_SIZE": "2"}
    dekko.refuses("simulate", "seeding", variables=variables, saying="started as 2 processes")


def test_a_launcher_that_names_no_size_is_joined(dekko):
    words = " ".join(SEED.prepare(dekko))
    hidden = "-u OMPI_COMM_WORLD_SIZE -u OMPI_COMM_WORLD_RANK"
    assert "2 ranks" in in_shell(dekko, f'exec env {hidden} "$0" {words} -o out.h5').stdout
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")


def test_a_script_may_ask_questions_before_its_job(dekko):
    words = " ".join(SEED.prepare(dekko))
    questions = '"$0" --version && "$0" seed --help && "$0" info'
    result = in_shell(dekko, f'{{ {questions}; }} >/dev/null && exec "$0" {words} -o out.h5')
    assert "2 ranks" in result.stdout, result.stderr


def test_a_command_typed_in_the_shell_of_srun_stays_alone(dekko):
    step = {"SLURM_STEP_NUM_TASKS": "4", "PMIX_RANK": "0", "SLURM_PTY_PORT": "40000"}
    keyboard, terminal = pty.openpty()
    arguments = ["simulate", "seeding", "--pile-up", 1, "-o", "out.h5"]
    variables = step | {"SLURM_TASK_PID": str(os.getpid())}
    assert "ranks" not in dekko(*arguments, variables=variables, stdin=terminal).stdout
    os.close(keyboard)
    os.close(terminal)


def test_binding_leaves_the_reading_and_writing_threads_all_cpus(dekko):
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    words = ["simulate", "sensor", "--frames", 40, "--batch-size", 1, "-o", "out.h5"]
    seen = {}
    with subprocess.Popen(**dekko.launch(words, threads=1, variables=BOUND)) as run:
        while run.poll() is None:
            with contextlib.suppress(OSError):  # Threads come and go.
                for thread in map(int, os.listdir(f"/proc/{run.pid}/task")):
                    seen[thread] = os.sched_getaffinity(thread)
    del seen[run.pid]
    assert cpus in seen.values()


def test_ranks_on_one_node_divide_its_cpus(dekko, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    arguments = SEED.prepare(dekko)

    def threads(*flags, **options):
        said = dekko(*arguments, *flags, "-o", "out.h5", **options).stdout
        return int(re.search(r"(\d+) threads?\)", said)[1])

    if "OpenMP" not in dekko("info").stdout:
        pytest.skip("only OpenMP reports host threads")
    assert threads(ranks=2) == threads(ranks=2, variables=BOUND) == max(threads() // 2, 1)
    assert threads(ranks=2, threads=3) == threads("--kokkos-num-threads=3", ranks=2) == 3


@pytest.mark.parametrize("partition", ["cpu", "nvidia", "amd"])
def test_the_slurm_scripts_with_mpiexec_in_place_of_srun(dekko, partition):
    arguments = SEED.prepare(dekko)
    launch = dekko.launch([], ranks=2, variables={"SLURM_CPUS_PER_TASK": "1"})
    srun = dekko.folder / "srun"
    launcher = shlex.join(launch["args"][:-1])
    srun.write_text(f'#!/bin/bash\nwhile [[ $1 == --* ]]; do shift; done\nexec {launcher} "$@"\n')
    srun.chmod(0o755)
    launch["env"]["PATH"] = f"{dekko.folder}:{dekko.path.parent}:{launch['env']['PATH']}"
    script = dekko.root / f"examples/slurm/{partition}.sbatch"
    launch["args"] = ["bash", script, *arguments, "-o", "my output.h5"]
    assert "2 ranks" in subprocess.check_output(**launch, text=True)
    assert dekko.datasets("my output.h5") == dekko.datasets("whole.h5")


def test_a_plain_run_needs_no_mpi(dekko):
    variables = dekko.launch([], ranks=2)["env"] | {"PMI_SIZE": "2"}
    assert b"libmpi" not in subprocess.check_output(["ldd", dekko.path])
    dekko.path = shutil.copy(dekko.path, dekko.folder)
    dekko("simulate", "seeding", "--pile-up", 1, "-o", "in.h5")
    dekko.refuses("seed", "in.h5", variables=variables, status=1, saying="libdekko_mpi.so")


def test_ranks_that_would_choose_other_batches_take_the_firsts(dekko):
    words = " ".join(SEED.prepare(dekko))
    size = "$((2 + 3 * ${OMPI_COMM_WORLD_RANK:-$PMI_RANK}))"
    assert in_shell(dekko, f'exec "$0" {words} --batch-size {size} -o out.h5').returncode == 0
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")
