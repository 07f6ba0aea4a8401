"""A small job of many batches for every subcommand and simulator."""

import re
from dataclasses import dataclass

import pytest


@dataclass
class Job:
    name: str
    simulate: str
    run: str = ""  # Empty for the simulator alone.

    def prepare(self, dekko):
        """Makes the input, and whole.h5 from one process. Returns the arguments but for -o."""
        arguments = ["simulate", *self.simulate.split()]
        if self.run:
            dekko(*arguments, "-o", "in.h5")
            arguments = self.run.split()
        summary = dekko(*arguments, "-o", "whole.h5", threads=1).stdout
        self.summary = findings(summary)
        self.items = int(re.search(r"wrote +(\d+)", summary)[1])
        return arguments


def findings(summary):
    """The lines that do not depend on how the job was run."""
    labels = ("time", "kernels", "shared", "resumed", "wrote", "guarded")
    summary = summary.replace("whole.expt", "out.expt")
    return [line for line in summary.splitlines() if not line.startswith(labels)]


POINTS = "seeding --pile-up 4 --events 30"
CELLS = "topo --n-phi 32 --pile-up 5 --events 30"
MUONS = "muon --buckets 20 --events 30"
SWEEP = "bragg --size 160,150 --frames 30 --resolution 4"
STILLS = SWEEP + " --oscillation 0"
SPOTS = "integrate in.h5 --experiments in.expt --min-references 3"
STARS = "sensor --size 128,96 --frames 30"
SERIES = "sensor --scene emva --size 64,48 --steps 14 --spatial-frames 4 --peak 9000"
CAMERA = "sensor in.h5 --seed 1 --full-well 8000 --read-noise 3 --black-level 50 --prnu 0.01"

JOBS = [
    Job("seed", POINTS, "seed in.h5 --explain 17,0,1,2"),
    Job("cluster", CELLS, "cluster in.h5"),
    Job("sensor", STARS, CAMERA),
    Job("bands", "sensor --size 512,384 --frames 3", CAMERA + " --max-memory 1MiB"),
    Job("emva", SERIES, CAMERA + " --emva"),
    Job("sweep", SWEEP, SPOTS + " --block-frames 2"),
    Job("stills", STILLS, SPOTS),
    Job("simulate-bragg", STILLS),
    Job("segments", MUONS, "segments in.h5 --write-points"),
    Job("simulate-muon", MUONS),
    Job("simulate-seeding", POINTS),
    Job("simulate-topo", CELLS),
    Job("simulate-sensor", STARS),
]

every_job = pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
SEED = JOBS[0]
