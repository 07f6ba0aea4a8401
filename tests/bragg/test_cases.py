"""The reference cases: DIALS and simulated truth, whatever the threads and batches."""

import os
from pathlib import Path

import pytest


def test_passes_the_checks_of_its_case(dekko, case):
    command = ("integrate", case / "input.h5", "--config", case / "options.toml")
    dekko(*command, "-o", "out.h5", "--batch-size", 1000)
    dekko.passes_check("bragg", "out.h5", case)
    dekko(*command, "-o", "other.h5", "--batch-size", 1, threads=3)
    assert dekko.datasets("other.h5") == dekko.datasets("out.h5")


@pytest.mark.parametrize("name", ["cysteine_cbf", "sim_four_panels"])
def test_passes_the_checks_with_its_experiment_list_as_the_input(dekko, name):
    case = Path(os.environ.get("DEKKO_CASES", "."), "../real/diffraction", name).resolve()
    if not case.is_dir():
        pytest.skip("needs the real files beside the reference cases")
    dekko("integrate", case / "model.expt", "-o", "out.h5")
    dekko.passes_check("bragg", "out.h5", case)
