"""Runs the manual's commands and Python examples, a page at a time, as a reader would."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from trees import ak, lists, muon_branches, write

import dekko as package

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"(<!-- Not run: .*? -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def write_hits(path):
    rng = np.random.default_rng(0)
    x, y = 25.0 * np.indices((12, 12)).reshape(2, -1) + 300
    energy = rng.exponential(0.002, (2, len(x))) + np.exp(-np.hypot(x - 400, y - 450) / 20)
    columns = {"cellID": np.arange(len(x)), "energy": energy, "position.x": x, "position.y": y}
    columns = {
        n: np.broadcast_to(v, energy.shape) for n, v in (columns | {"position.z": 3e3}).items()
    }
    write(path, {f"EcalEndcapPRecHits.{n}": ak.Array(v.tolist()) for n, v in columns.items()})


def write_points(path):
    points = package.simulate_seeding(pile_up=2, events=2)["spacepoints"]
    write(path, {axis: lists(points, points[axis]) for axis in "xyz"})


def write_muons(path):
    write(path, muon_branches(package.simulate_muon(events=2)), name="muonSpacePoints")


def write_galaxy(path):
    fits.writeto(path, 50 * np.exp(-np.hypot(*(np.indices((48, 64)) - 24)) / 6))


def write_collisions(path):
    path.parent.mkdir(exist_ok=True)
    package.simulate_seeding(pile_up=2, events=2, output=path)


def write_sweep(path):
    package.simulate_bragg(frames=10, output=path.with_name("frames.h5"))
    path.with_name("frames.expt").rename(path)


# What the pages take to be the reader's own files.
OWN_FILES = {
    "reco.root": write_hits,
    "reco_*.root": write_hits,
    "spacepoints.root": write_points,
    "muon_points.root": write_muons,
    "galaxy.fits": write_galaxy,
    "events.h5": write_collisions,
    "run7/*.h5": write_collisions,
    "refined.expt": write_sweep,
    "cuts.toml": lambda path: path.write_text("[seed]\nmin-pt = 0.5\n"),
}


def blocks_of(page):
    return [(kind, code) for skip, kind, code in BLOCK.findall(page.read_text()) if not skip]


def scripts_of(page):
    return [(kind, code) for kind, code in blocks_of(page) if kind in ("sh", "python")]


def test_each_block_says_what_it_holds():
    assert not [(page.name, code) for page in PAGES for kind, code in blocks_of(page) if not kind]


@pytest.mark.parametrize("page", filter(scripts_of, PAGES), ids=lambda page: page.stem)
def test_the_page_works_as_typed(dekko, page):
    (dekko.folder / "examples").symlink_to(ROOT / "examples")
    for name, make in OWN_FILES.items():
        if any(name in code for _, code in scripts_of(page)):
            make(dekko.folder / name.replace("*", "1"))
    prelude = f'python() {{ {shlex.quote(sys.executable)} -B "$@"; }}\n'
    environment = os.environ | {"PATH": f"{dekko.path.parent}{os.pathsep}{os.environ['PATH']}"}
    names = {}
    with contextlib.chdir(dekko.folder):
        for kind, code in scripts_of(page):
            if kind == "python":
                exec(compile(code, page, "exec"), names)
            else:
                subprocess.run(["bash", "-euc", prelude + code], env=environment, check=True)
