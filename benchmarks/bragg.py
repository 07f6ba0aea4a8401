#!/usr/bin/env python3
"""Time Bragg integration against its targets. Exits with 1 if one is missed.

On a CPU, DIALS is timed in the same run if --dials names the folder that benchmarks/install-dials
prints. Both programs are then held to one core.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
from harness import Driver, Results, argument_parser

DATA = "entry/data/data"
FRAMES_IN_A_FILE = 300
# Two runs, as starting the GPU takes a sixth of the shorter.
FILES_IN_A_RUN = (12, 48)
SPEED_UP_TARGET = 45
REAL_SPEED_UP_TARGET = 20
CBF_MEGAPIXELS_A_SECOND = 500
H100_FRAME_RATE = 3000
H100_MILLION_SLICES_A_SECOND = 70
H100_STILL_MS = 0.125


def case_arguments(case: Path) -> list[str | Path]:
    return ["integrate", case / "input.h5", "--config", case / "options.toml"]


def seconds(command: list[str | Path], folder: Path, one_core: bool = False) -> float:
    """Of the whole process."""
    if one_core:
        core = str(min(os.sched_getaffinity(0)))
        command = ["env", "OMP_NUM_THREADS=1", "taskset", "-c", core, *command]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def reading_ms(command: list[str | Path], folder: Path) -> float:
    """On one thread, as the summary gives it."""
    said = subprocess.check_output(["env", "OMP_NUM_THREADS=1", *command], cwd=folder, text=True)
    number, unit = re.findall(r": read ([\d.]+) (m?s)", said)[0]
    return float(number) * (1 if unit == "ms" else 1e3)


def dials_seconds(dials: Path, case: Path, folder: Path, fit_profiles: bool) -> float:
    work = shutil.copytree(case, folder / case.name)
    work.chmod(0o755)
    os.environ["PATH"] = f"{dials}:{os.environ['PATH']}"
    last = "integrate model.expt create_profile_model=False profile.fitting=False"
    if fit_profiles:
        last = "integrate refined.expt refined.refl"
        for step in [
            "find_spots model.expt",
            "index model.expt strong.refl",
            "refine indexed.expt indexed.refl",
        ]:
            seconds([*f"dials.{step}".split()], work)
    # With no input, it loads all its modules and prints its usage.
    start = min(seconds(["dials.integrate"], work, one_core=True) for _ in range(2))
    return seconds([*f"dials.{last} nproc=1".split()], work, one_core=True) - start


def many_stills(case: Path, folder: Path, files: int) -> list[str | Path]:
    """The case's frames over and over. Returns the arguments that read them.

    The data files are hard links to one, which is far larger than a CPU's caches.
    """
    chunks = []
    for path in sorted(case.glob("data_*.h5")):
        with h5py.File(path) as source:
            data = source[DATA]
            shape = data.shape[1:]
            chunks += [data.id.read_direct_chunk((i, 0, 0))[1] for i in range(len(data))]
    stored = folder / "frames.h5"
    if not stored.exists():
        write_data_file(stored, shape, chunks)
    master = folder / f"stills_{files}.h5"
    with h5py.File(case / "input.h5") as source, h5py.File(master, "w") as file:
        source.copy("entry/instrument", file.create_group("entry"))
        for number in range(1, files + 1):
            name = f"data_{number:06}.h5"
            file[f"{DATA}_{number:06}"] = h5py.ExternalLink(name, DATA)
            if not (folder / name).exists():
                (folder / name).hardlink_to(stored)
    model = json.loads((case / "model.expt").read_text())
    frames = range(files * FRAMES_IN_A_FILE)
    model["experiment"] = [model["experiment"][i % len(chunks)] | {"imageset": i} for i in frames]
    model["imageset"] = [{"single_file_indices": [i]} for i in frames]
    master.with_suffix(".expt").write_text(json.dumps(model))
    return ["integrate", master, "--experiments", master.with_suffix(".expt")]


def write_data_file(path: Path, shape: tuple[int, ...], chunks: list[bytes]) -> None:
    # An installed plugin puts the first three parameters in front by itself.
    parameters = (0, 2) if h5py.h5z.filter_avail(32008) else (0, 4, 4, 0, 2)
    with h5py.File(path, "w") as file:
        data = file.create_dataset(
            DATA,
            (FRAMES_IN_A_FILE, *shape),
            "i4",
            chunks=(1, *shape),
            compression=32008,
            compression_opts=parameters,
            allow_unknown_filter=True,
        )
        for i in range(FRAMES_IN_A_FILE):
            data.id.write_direct_chunk((i, 0, 0), chunks[i % len(chunks)])


def time_cpu(
    results: Results, driver: Driver, cases: Path, dials: Path | None, folder: Path
) -> None:
    sweep, stills = cases / "sim_rotation", cases / "thaumatin_stills"
    command = [driver.path, *case_arguments(sweep), "-o", "out.h5"]
    ours = sorted(seconds(command, folder, one_core=True) for _ in range(9))[4]
    peer = dials_seconds(dials, sweep, folder, True) if dials else None
    results.add(
        "sim_rotation, file to file, one core",
        f"{1e3 * ours:.0f} ms",
        f"DIALS {peer:.1f} s: {peer / ours:.0f} x" if peer else "",
        f"{SPEED_UP_TARGET} x",
        peer >= SPEED_UP_TARGET * ours if peer else None,
    )
    report = driver.bench(*case_arguments(stills), threads=1)
    each = report["median_ms"] / report["items"]
    peer = dials_seconds(dials, stills, folder, False) / report["items"] if dials else None
    results.add(
        "thaumatin_stills, one thread, decoding included",
        f"{each:.1f} ms a frame",
        f"DIALS {peer:.2f} s" if peer else "",
        "50 ms",
        each <= 50,
    )
    command = [driver.path, *many_stills(stills, folder, 1), "-o", "out.h5"]
    each = 1e3 * seconds(command, folder, one_core=True) / FRAMES_IN_A_FILE
    results.add(
        "300 such stills, file to file, one core", f"{each:.1f} ms a frame", "", "50 ms", each <= 50
    )
    peak = driver.peak_resident_mib(*command[1:-2])
    results.add("their peak memory, all threads", f"{peak:.0f} MiB")


def time_experiment_lists(
    results: Results, driver: Driver, real: Path, dials: Path | None, folder: Path
) -> None:
    for name in ["cysteine_cbf", "sim_four_panels"]:
        command: list[str | Path] = [
            driver.path,
            "integrate",
            real / name / "model.expt",
            "--refl",
            "out.refl",
            "-o",
            "out.h5",
        ]
        ours = sorted(seconds(command, folder, one_core=True) for _ in range(9))[4]
        # The cysteine's wedge is too short for DIALS to learn profiles from.
        peer = dials_seconds(dials, real / name, folder, name != "cysteine_cbf") if dials else None
        results.add(
            f"{name}, file to file, one core",
            f"{1e3 * ours:.0f} ms",
            f"DIALS {peer:.1f} s: {peer / ours:.0f} x" if peer else "",
            f"{REAL_SPEED_UP_TARGET} x",
            peer >= REAL_SPEED_UP_TARGET * ours if peer else None,
        )
    model = json.loads((real / "cysteine_cbf/model.expt").read_text())
    model["imageset"][0]["template"] = model["imageset"][0]["template"].removesuffix(".gz")
    (folder / "plain.expt").write_text(json.dumps(model))
    packed = list((real / "cysteine_cbf").glob("*.cbf.gz"))
    for path in packed:
        (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    columns, rows = model["detector"][0]["panels"][0]["image_size"]
    # Without a survey, which would read the frames before the timed step does.
    command = [driver.path, "integrate", "plain.expt", "--fit-rocking=false", "-o", "out.h5"]
    rate = len(packed) * columns * rows / 1e3 / min(reading_ms(command, folder) for _ in range(9))
    results.add(
        "cysteine_cbf as plain CBF, reading and decoding on one thread",
        f"{rate:.0f} megapixels/s",
        "",
        str(CBF_MEGAPIXELS_A_SECOND),
        rate >= CBF_MEGAPIXELS_A_SECOND,
    )


def time_gpu(results: Results, driver: Driver, cases: Path, folder: Path) -> None:
    judged = "H100" in driver.info()["device"]
    for name, copies in [("sim_rotation", 32), ("thaumatin_stills", 32)]:
        subprocess.run(
            [driver.path, *case_arguments(cases / name), "--quiet", "-o", folder / "out.h5"],
            check=True,
        )
        with h5py.File(folder / "out.h5") as file:
            rows = file["reflections"]
            slices = copies * (rows["frame_end"][()] - rows["frame_begin"][()]).sum()
        report = driver.bench(*case_arguments(cases / name), f"--copies={copies}")
        rate, each = slices / report["median_ms"] / 1e3, report["median_ms"] / report["items"]
        is_sweep = name == "sim_rotation"
        met = rate >= H100_MILLION_SLICES_A_SECOND if is_sweep else each <= H100_STILL_MS
        results.add(
            f"{name}, resident, decoding included",
            f"{rate:.1f} million slices/s, {each:.3f} ms a frame",
            "",
            f"{H100_MILLION_SLICES_A_SECOND} million" if is_sweep else f"{H100_STILL_MS} ms",
            met if judged else None,
        )
    for files in FILES_IN_A_RUN:
        arguments = many_stills(cases / "thaumatin_stills", folder, files)
        times = []
        for _ in range(2):
            (folder / "out.h5").unlink()
            os.sync()
            times.append(seconds([driver.path, *arguments, "-o", "out.h5"], folder))
        rate = files * FRAMES_IN_A_FILE / min(times)
        results.add(
            f"{files * FRAMES_IN_A_FILE:,} stills from cached files, start-up included",
            f"{rate:,.0f} frames/s",
            target=f"{H100_FRAME_RATE:,}",
            met=rate >= H100_FRAME_RATE if judged else None,
        )
    results.add("their peak memory on the host", f"{driver.peak_resident_mib(*arguments):.0f} MiB")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--dials", type=Path, help="the folder that holds dials.integrate")
    arguments = parser.parse_args()
    driver = Driver(arguments.dekko)
    results = Results(driver)
    cases = arguments.cases.resolve() / "bragg"
    with tempfile.TemporaryDirectory() as folder:
        if driver.on_gpu():
            time_gpu(results, driver, cases, Path(folder))
        else:
            time_cpu(results, driver, cases, arguments.dials, Path(folder))
            if (real := cases.parent.parent / "real/diffraction").is_dir():
                time_experiment_lists(results, driver, real, arguments.dials, Path(folder))
    return 1 if results.missed else 0


if __name__ == "__main__":
    sys.exit(main())
