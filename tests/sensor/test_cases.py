"""The reference cases: Photivra's codes, at each precision and whatever the threads and batches."""

import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return tmp_path_factory.mktemp("scene") / "scene.h5"


def test_gives_the_reference_codes(dekko, case, scene):
    source = next(case.glob("input.*"), scene)
    if not source.exists():
        maker = case.parents[2] / "tools" / "make_sensor_scene.py"
        subprocess.run([sys.executable, maker, source], check=True)
    command = ("sensor", source, "--config", case / "options.toml", "--precision")
    dekko(*command, "float64", "-o", "out.h5")
    dekko.passes_check("sensor", "out.h5", case)
    memory = "64MiB" if source == scene else "1MiB"
    small = ("--batch-size", 1, "--max-memory", memory)
    dekko(*command, "guarded", "-o", "other.h5", *small, threads=3)
    assert dekko.datasets("other.h5") == dekko.datasets("out.h5")
    for name in ("out.h5", "other.h5"):
        (dekko.folder / name).unlink()
