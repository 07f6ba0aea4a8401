#!/usr/bin/env python3
"""Time each subcommand from file to file, beside what the machine allows.

The input is simulated, and in the page cache. A run's floor is the program's start, plus the
longest of a parallel read of its input, its kernels, and a plain write of as many bytes as its
output. Exits with 1 if a target is missed.
"""

import argparse
import ctypes
import os
import re
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import h5py
from harness import MIB, ROOT, Driver, Results
from simulated import WORKS, Work

MOST_TIMES_THE_FLOOR = 1.3  # On a GPU.
MOST_TIMES_THE_KERNELS = 1.2  # On a CPU.
MOST_TIMES_PLAIN_CELLS = 1.5  # On a GPU.
MOST_MIB = 1024 + 100  # The default max-memory, and the program itself.
STEPS = ("read", "upload", "run", "download", "write")
BLOCK = 8 * MIB
SYNC_FILE_RANGE_WRITE = 2


def best_seconds(step: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        step()
        return time.perf_counter() - start

    return min(once(), once())


def read_in_parallel(path: Path) -> None:
    threads = len(os.sched_getaffinity(0))

    def read_share(thread: int) -> None:
        block = bytearray(BLOCK)
        with path.open("rb", buffering=0) as file:
            for offset in range(thread * BLOCK, path.stat().st_size, threads * BLOCK):
                os.preadv(file.fileno(), [block], offset)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read_share, range(threads)))


def plain_write_seconds(path: Path, size: int) -> float:
    """As in dekko, another thread starts the flushing on the way, and the end waits for it."""
    start_flushing = ctypes.CDLL(None).sync_file_range
    start_flushing.argtypes = (ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint)
    block = memoryview(os.urandom(BLOCK))
    start = time.perf_counter()
    with path.open("wb") as file, ThreadPoolExecutor(1) as pool:
        flushing = None
        for offset in range(0, size, BLOCK):
            file.write(block[: size - offset])
            if flushing is None or flushing.done():
                flushing = pool.submit(start_flushing, file.fileno(), 0, 0, SYNC_FILE_RANGE_WRITE)
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    path.unlink()
    return seconds


def timed_run(command: list[str | Path], output: Path) -> dict[str, float]:
    """Seconds for the whole process and for the steps that its summary lists, and its peak MiB."""
    output.unlink(missing_ok=True)
    start = time.perf_counter()
    with subprocess.Popen([*command, "-o", output], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        summary = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"failed: {command}")
    figures = {"whole": time.perf_counter() - start, "MiB": usage.ru_maxrss / 1024}
    for step, value, unit in re.findall(rf"({'|'.join(STEPS)}) ([\d.]+) (m?s)\b", summary):
        figures.setdefault(step, float(value) * (1e-3 if unit == "ms" else 1))
    return figures


def best_run(driver: Driver, work: Work, source: Path, output: Path) -> dict[str, float]:
    runs = [timed_run([driver.path, *work.arguments(source)], output) for _ in range(2)]
    return min(runs, key=lambda figures: figures["whole"])


def gzipped_cells(source: Path) -> Path:
    """A copy, whose chunks are packed on all cores."""
    path = source.with_name("gzipped.h5")
    with h5py.File(source) as plain, h5py.File(path, "w") as file, ThreadPoolExecutor() as pool:
        plain.copy("geometry", file)
        for name, column in plain["cells"].items():
            packed = file.create_dataset(
                f"cells/{name}", column.shape, column.dtype, chunks=True, compression="gzip"
            )
            values, rows = column[()], packed.chunks[0]
            values.resize(-(-len(values) // rows) * rows)
            chunks = pool.map(lambda chunk: zlib.compress(chunk, 1), values.reshape(-1, rows))
            for i, chunk in enumerate(chunks):
                packed.id.write_direct_chunk((i * rows,), chunk)
    return path


def time_work(results: Results, driver: Driver, work: Work, items: int, source: Path) -> None:
    folder, output = source.parent, source.with_name("out.h5")
    on_gpu = driver.on_gpu()
    start = best_seconds(driver.info)
    read = best_seconds(lambda: read_in_parallel(source))
    run = best_run(driver, work, source, output)
    write = min(plain_write_seconds(folder / "plain", output.stat().st_size) for _ in range(2))
    floor = start + max(read, run["run"], write)
    most = MOST_TIMES_THE_FLOOR * floor if on_gpu else MOST_TIMES_THE_KERNELS * run["run"]
    sizes = " to ".join(f"{path.stat().st_size / 1e6:,.0f} MB" for path in (source, output))
    results.add(
        f"{work.subcommand}, {items:,} items, {sizes}, {driver.info()['backend']}",
        f"{run['whole']:.2f} s: " + ", ".join(f"{step} {run[step]:.2f}" for step in STEPS),
        peer=f"floor {floor:.2f} s: start {start:.2f}, read {read:.2f}, write {write:.2f}",
        target=f"{most:.2f} s",
        met=run["whole"] <= most,
    )
    if work.streams:
        peak = run["MiB"]
        results.add(
            "its peak on the host",
            f"{peak:.0f} MiB",
            target=f"{MOST_MIB} MiB",
            met=peak <= MOST_MIB,
        )
    if work.subcommand != "cluster":
        return
    # In a process of its own, as a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        gzipped = pool.submit(gzipped_cells, source).result()
    os.sync()
    ratio = (best_run(driver, work, gzipped, output)["whole"] - start) / (run["whole"] - start)
    results.add(
        "the same with gzipped cells, start-up aside",
        f"{ratio:.2f} x as long",
        target=f"{MOST_TIMES_PLAIN_CELLS} x" if on_gpu else "",
        met=ratio <= MOST_TIMES_PLAIN_CELLS if on_gpu else None,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subcommands", nargs="*", default=[work.subcommand for work in WORKS])
    parser.add_argument(
        "--dekko", type=Path, action="append", help="a build; several share the simulated input"
    )
    parser.add_argument("--times", type=int, default=12, help="the usual input (default: 12)")
    arguments = parser.parse_args()
    drivers = [Driver(path.resolve()) for path in arguments.dekko or [ROOT / "build/openmp/dekko"]]
    results = Results(drivers[0])
    for work in (work for work in WORKS if work.subcommand in arguments.subcommands):
        items = arguments.times * work.usual
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "in.h5")
            simulation = [*work.simulation(items), "--quiet", "--checkpoint=false"]
            subprocess.run([drivers[0].path, *simulation, "-o", source], check=True)
            for driver in drivers:
                time_work(results, driver, work, items, source)
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
