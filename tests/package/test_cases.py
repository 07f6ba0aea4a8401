"""Reference cases, with their own files and options, give the same bits as from the driver."""

import os
from pathlib import Path

import pytest
from comparing import assert_same_bits

import dekko as package

CASES = [
    ("seeding/acts_csv", "seed"),
    ("topo/atlas_mu60", "cluster"),
    ("bragg/sim_hostile", "integrate"),
    ("bragg/cysteine_xparm", "integrate"),
    ("muon/edges", "segments"),
]


@pytest.mark.skipif(not os.environ.get("DEKKO_CASES"), reason="needs the reference cases")
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "algorithm"), CASES)
def test_agrees_with_the_driver(dekko, name, algorithm):
    folder = Path(os.environ["DEKKO_CASES"], name).resolve()
    source = folder / ("events" if name == "seeding/acts_csv" else "input.h5")
    more = {}
    if algorithm == "cluster":
        more = package.read_options(dekko.root / "examples/options/atlas.toml", algorithm)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in more.items()]
    dekko(algorithm, source, "--config", folder / "options.toml", *flags, "-o", "out.h5")
    found = getattr(package, algorithm)(
        source, **package.read_options(folder / "options.toml", algorithm), **more
    )
    wanted = package.load(dekko.folder / "out.h5")
    assert_same_bits(found, wanted, set(wanted) - {"spacepoints"})
