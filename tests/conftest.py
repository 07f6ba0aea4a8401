"""Fixtures for the tests that run the dekko program, which the variable DEKKO names."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent

MPI_ON_ONE_BUSY_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    # Leaves only dekko's words on stderr.
    "OMPI_MCA_orte_execute_quiet": "1",
    # With epoll, the launcher's libevent may warn of a pipe that a failed rank has closed.
    "EVENT_NOEPOLL": "1",
    # Open MPI leaks from modules that it has unloaded, which no suppression can name.
    "LSAN_OPTIONS": "detect_leaks=0",
}


@functools.cache
def has_mpi(program):
    return not re.search("MPI +none", subprocess.check_output([program, "info"], text=True))


class Dekko:
    """Runs the program in a test's own folder."""

    def __init__(self, folder):
        self.path = Path(os.environ.get("DEKKO", ROOT / "build/openmp/dekko")).resolve()
        self.folder = folder
        self.root = ROOT

    def launch(self, arguments, threads=None, ranks=1, variables=None):
        """The arguments of subprocess.Popen. Skips the test if it needs MPI that is not there."""
        command = [self.path, *map(str, arguments)]
        environment = os.environ | (variables or {})
        if threads:
            environment["OMP_NUM_THREADS"] = str(threads)
        if ranks > 1:
            if not has_mpi(self.path):
                pytest.skip("dekko was built without MPI")
            command = [os.environ.get("MPIEXEC") or "mpiexec", "-n", str(ranks), *command]
            environment = MPI_ON_ONE_BUSY_MACHINE | environment
        return {"args": command, "cwd": self.folder, "env": environment}

    def __call__(self, *arguments, status=0, threads=None, ranks=1, variables=None, **options):
        result = subprocess.run(
            **self.launch(arguments, threads, ranks, variables),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=900,
            check=False,
            **options,
        )
        assert result.returncode == status, result.stderr
        return result

    def refuses(self, *arguments, saying, status=2, **options):
        """Expects one line with all of `saying`, an earlier output intact, and no new file but a
        checkpoint that the line names."""
        earlier = self.folder / "earlier.h5"
        earlier.write_bytes(b"an earlier result")
        before = set(self.folder.iterdir())
        result = self(*arguments, "-o", earlier, status=status, **options)
        assert result.stderr.count("\n") == 1, result.stderr
        for words in [saying] if isinstance(saying, str) else saying:
            assert words in result.stderr
        assert earlier.read_bytes() == b"an earlier result"
        if "--resume carries on" in result.stderr:
            (self.folder / "earlier.h5.resume").unlink()
            (self.folder / "earlier.h5.resume-values").unlink(missing_ok=True)
        assert set(self.folder.iterdir()) == before

    def datasets(self, name):
        """Each dataset of a file as bytes, so that == compares bits."""
        found = {}

        def keep(path, item):
            if isinstance(item, h5py.Dataset):
                values = np.asarray(item[()])
                # The bytes of variable-length strings would be their addresses.
                content = values.tolist() if item.dtype.hasobject else values.tobytes()
                found[path] = (item.dtype, item.shape, content)

        with h5py.File(self.folder / name) as file:
            file.visititems(keep)
        return found

    def passes_check(self, area, output, case):
        """Judges an output with the checker that stands beside the reference cases."""
        checker = case.parents[2] / "tools" / f"check_{area}.py"
        command = [sys.executable, checker, self.folder / output, case / "expected.h5"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def dekko(tmp_path):
    return Dekko(tmp_path)


def pytest_generate_tests(metafunc):
    """A test that takes `case` runs once for each reference case of its area."""
    if "case" not in metafunc.fixturenames:
        return
    area = Path(metafunc.module.__file__).parent.name
    cases = {}
    for folder in filter(None, [os.environ.get("DEKKO_CASES"), ROOT / "tests/reference/cases"]):
        found = sorted(Path(folder, area).resolve().glob("*/expected.h5"))
        assert found, f"{folder} holds no cases of {area}"
        cases |= {path.parent.name: path.parent for path in found}
    metafunc.parametrize("case", cases.values(), ids=cases)
