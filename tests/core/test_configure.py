"""What CMake makes of other Kokkos installations, flags and CPUs."""

import json
import shlex
import subprocess

import pytest


def configure(dekko, devices, *options):
    """With a Kokkos that has only a name."""
    (dekko.folder / "KokkosConfig.cmake").write_text(
        "add_library(Kokkos::kokkos INTERFACE IMPORTED)\n"
        f"set(Kokkos_VERSION 5.0.2)\nset(Kokkos_DEVICES {devices})\n"
    )
    off = [f"-DDEKKO_{name}=OFF" for name in ("BUILD_DRIVER", "BUILD_EXAMPLES", "INSTALL")]
    command = ["cmake", "-S", dekko.root, "-B", "build", f"-DKokkos_DIR={dekko.folder}", *off]
    command += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options]
    return subprocess.run(command, cwd=dekko.folder, capture_output=True, text=True, check=False)


def compiler_commands(dekko):
    """Each distinct one, without its files."""
    entries = json.loads((dekko.folder / "build/compile_commands.json").read_text())
    return [shlex.split(words) for words in {e["command"].split(" -o ")[0] for e in entries}]


@pytest.mark.parametrize("backend", ["SYCL", "THREADS", "OPENACC", "NEXTSILICON"])
def test_an_unknown_default_backend_is_refused_by_name(dekko, backend):
    result = configure(dekko, f"SERIAL {backend}")
    assert result.returncode != 0
    assert f"is {backend}." in " ".join(result.stderr.split())


def test_fast_math_reaches_none_of_dekkos_files(dekko):
    assert configure(dekko, "SERIAL", "-DCMAKE_CXX_FLAGS=-ffast-math").returncode == 0
    (dekko.folder / "round.cpp").write_text(
        "volatile float given = 2.25F;\n"
        "int main() { const float x = given; return (x + 0x1.8p23F) - 0x1.8p23F == 2 ? 0 : 1; }\n"
    )
    for command in compiler_commands(dekko):
        subprocess.run([*command, "round.cpp", "-o", "round"], cwd=dekko.folder, check=True)
        subprocess.run([dekko.folder / "round"], check=True)


def test_the_device_functions_refuse_fast_math(dekko):
    header = dekko.root / "include/dekko/core/math.hpp"
    command = ["c++", "-std=c++20", "-E", f"-I{dekko.root}/include", "-ffast-math", header]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "IEEE 754" in result.stderr


def test_a_compiler_that_knows_only_mcpu_gets_that(dekko):
    compiler = dekko.folder / "power-c++"
    compiler.write_text(
        '#!/bin/bash\n[[ "$*" == *-march=* ]] && exit 1\nexec c++ "${@/-mcpu=/-mtune=}"\n'
    )
    compiler.chmod(0o755)
    assert configure(dekko, "SERIAL", f"-DCMAKE_CXX_COMPILER={compiler}").returncode == 0
    assert all("-mcpu=native" in command for command in compiler_commands(dekko))


def test_a_cross_build_does_not_take_the_hosts_cpu(dekko):
    assert configure(dekko, "SERIAL", "-DCMAKE_SYSTEM_NAME=Linux").returncode == 0
    assert not any("=native" in word for command in compiler_commands(dekko) for word in command)
