#!/usr/bin/env python3
"""Time the sensor on the 24-megapixel scene against its targets. Exits with 1 if one is missed.

The same chain is timed in the same run: in NumPy on a CPU build, in CuPy and torch on a GPU build.
"""

import importlib
import importlib.util
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from harness import MIB, Driver, Results, argument_parser

STACK_FRAMES = 16
# With Philox, the default generator.
H100_TARGET_MS = 0.42
SPEED_UP_TARGET = 10
# Each case's extra flags, and the largest ratio of its time for a frame to that of `bench`.
VARIANTS: dict[str, tuple[list[str], float]] = {
    "bench-philox": ([], 1.5),
    "bench-counting": ([], 1.0),
    "bench-pattern": ([f"--frames={STACK_FRAMES}"], 1.2),
}

Chain = Callable[[], object]
Options = dict[str, Any]

# Each effect's input, the options of `bench` that it leaves out and those that it adds, its peer,
# and the speed-up that it aims at.
EFFECTS: dict[str, tuple[str, list[str], Options, str, float]] = {
    "maps of noise and gain": ("maps.h5", ["read-noise", "gain"], {}, "NumPy", 6),
    "ipc": ("scene.h5", [], {"ipc": 0.02}, "GalSim", 6),
    "EM gain": ("dim.h5", ["dark"], {"em-gain": 300}, "NumPy", 2.5),
}


def array_chain(xp: Any, photo: Any, options: Options) -> Chain:
    """The chain of `bench` in NumPy or CuPy, without flags."""
    random = xp.random.default_rng(1)

    def chain() -> object:
        charge = random.poisson(photo) + random.poisson(options["dark"], photo.shape)
        signal = xp.minimum(charge, options["full-well"]).astype(xp.float32)
        signal += options["read-noise"][0] * random.standard_normal(photo.shape, dtype=xp.float32)
        level = xp.rint(signal / options["gain"] + options["black-level"])
        codes = xp.clip(level, 0, 2 ** options["bits"] - 1).astype(xp.uint16)
        if xp is not np:
            xp.cuda.runtime.deviceSynchronize()
        return codes

    return chain


def torch_chain(photo: np.ndarray, options: Options) -> Chain:
    torch = importlib.import_module("torch")
    means = torch.from_numpy(photo).cuda()
    dark = torch.full_like(means, options["dark"])

    def chain() -> object:
        signal = (torch.poisson(means) + torch.poisson(dark)).clamp_(max=options["full-well"])
        signal.add_(torch.randn_like(means), alpha=options["read-noise"][0])
        level = signal.div_(options["gain"]).add_(options["black-level"]).round_()
        codes = level.clamp_(0, 2 ** options["bits"] - 1).to(torch.int16)
        torch.cuda.synchronize()
        return codes

    return chain


def best_ms(chain: Chain, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        chain()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def peers(on_gpu: bool, photo: np.ndarray, options: Options) -> dict[str, Chain]:
    if not on_gpu:
        return {"NumPy": array_chain(np, photo, options)}
    found = {}
    if importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        found["CuPy"] = array_chain(cupy, cupy.asarray(photo), options)
    if importlib.util.find_spec("torch"):
        found["torch"] = torch_chain(photo, options)
    return found


def case_arguments(scene: Path, case: Path) -> list[str | Path]:
    return ["sensor", scene, "--config", case / "options.toml"]


def measure(driver: Driver, scene: Path, cases: Path, rounds: int) -> dict[str, float]:
    """Milliseconds a frame. All take turns and keep their best, as other load only slows one."""
    on_gpu = driver.on_gpu()
    options = tomllib.loads((cases / "bench/options.toml").read_text())["sensor"]
    with h5py.File(scene) as file:
        chains = peers(on_gpu, file["photo"][0], options)
    work = {"bench": ("bench", []), "float64": ("bench", ["--precision=float64"])}
    work |= {name: (name, flags) for name, (flags, _) in VARIANTS.items()}
    work["one frame"] = ("bench-pattern", [])
    times: dict[str, list[float]] = {name: [] for name in [*work, *chains]}
    for _ in range(rounds):
        for name, (case, flags) in work.items():
            repeats = f"--repeats={20 if on_gpu else 1}"
            report = driver.bench(*case_arguments(scene, cases / case), *flags, repeats, threads=1)
            times[name].append(report["median_ms"] / report["items"])
        for name, chain in chains.items():
            times[name].append(best_ms(chain, 20 if on_gpu else 1))
    return {name: min(values) for name, values in times.items()}


def report_times(results: Results, driver: Driver, times: dict[str, float]) -> None:
    def text(name: str) -> str:
        return f"{times[name]:.3f} ms" if times[name] < 10 else f"{times[name]:.0f} ms"

    peer = ", ".join(f"{name} {text(name)}" for name in ("NumPy", "CuPy", "torch") if name in times)
    if "NumPy" in times:
        ratio = times["NumPy"] / times["bench-philox"]
        ours, target = f"{text('bench-philox')}, {ratio:.1f}x", f"{SPEED_UP_TARGET}x"
        results.add("bench-philox, one thread", ours, peer, target, ratio >= SPEED_UP_TARGET)
    elif "H100" in driver.info()["device"]:
        met = times["bench-philox"] <= H100_TARGET_MS
        results.add("bench-philox", text("bench-philox"), peer, f"{H100_TARGET_MS} ms", met)
    results.add("bench", text("bench"), peer)
    # `auto` must have taken the faster path.
    slower = times["float64"] >= times["bench"]
    results.add("bench in float64", text("float64"), "", "not below bench", slower)
    for name, (flags, most) in VARIANTS.items():
        ratio = times[name] / times["bench"]
        ours = f"{text(name)} a frame, {ratio:.2f} of bench"
        results.add(" ".join([name, *flags]), ours, "", f"{most}", ratio <= most)
    results.add("bench-pattern, one frame", text("one frame"))


def effect_chains(photo: np.ndarray, maps: dict[str, np.ndarray], o: Options) -> dict[str, Chain]:
    """The peers of EFFECTS. GalSim is timed if it is installed."""
    random = np.random.default_rng(1)

    def read_out(charge: Any, noise: Any, gain: Any) -> object:
        signal = charge + noise * random.standard_normal(photo.shape, dtype=np.float32)
        level = np.rint(signal / gain + o["black-level"])
        return np.clip(level, 0, 2 ** o["bits"] - 1).astype(np.uint16)

    def with_maps() -> object:
        charge = random.poisson(photo) + random.poisson(o["dark"], photo.shape)
        wells = np.minimum(charge, o["full-well"]).astype(np.float32)
        return read_out(wells, maps["read_noise"], maps["gain"])

    def multiplied() -> object:
        charge = random.gamma(random.poisson(1, photo.shape), 300).astype(np.float32)
        return read_out(charge, o["read-noise"][0], o["gain"])

    def coupled() -> object:
        galsim = importlib.import_module("galsim")
        image = galsim.Image(photo + o["dark"])
        image.addNoise(galsim.PoissonNoise(galsim.BaseDeviate(1)))
        kernel = galsim.Image(np.array([[0, 0.02, 0], [0.02, 0.92, 0.02], [0, 0.02, 0]]))
        image.applyIPC(kernel, edge_treatment="extend")
        image.addNoise(galsim.GaussianNoise(galsim.BaseDeviate(2), o["read-noise"][0]))
        return np.rint(image.array / o["gain"] + o["black-level"]).astype(np.uint16)

    chains: dict[str, Chain] = {"maps of noise and gain": with_maps, "EM gain": multiplied}
    return chains | ({"ipc": coupled} if importlib.util.find_spec("galsim") else {})


def report_effects(
    results: Results, driver: Driver, scene: Path, cases: Path, plain: float
) -> None:
    options = tomllib.loads((cases / "bench/options.toml").read_text())["sensor"]
    with h5py.File(scene) as file:
        photo = file["photo"][0]
    spread = np.random.default_rng(2).uniform(0.9, 1.1, photo.shape).astype(np.float32)
    maps = {"read_noise": options["read-noise"][0] * spread, "gain": options["gain"] * spread}
    with h5py.File(scene.with_name("maps.h5"), "w") as file:
        file.update({"photo": photo, **maps})
    with h5py.File(scene.with_name("dim.h5"), "w") as file:
        file["photo"] = np.ones_like(photo)
    chains = {} if driver.on_gpu() else effect_chains(photo, maps, options)
    repeats = 20 if driver.on_gpu() else 3
    for name, (source, left_out, added, peer, target) in EFFECTS.items():
        flags = [
            f"--{key}={value[0] if isinstance(value, list) else value}"
            for key, value in (options | added).items()
            if key not in left_out
        ]
        report = driver.bench(
            "sensor", scene.with_name(source), *flags, f"--repeats={repeats}", threads=1
        )
        ours = report["median_ms"]
        if name in chains:
            theirs = best_ms(chains[name], 2)
            text, met = f"{ours:.0f} ms, {theirs / ours:.1f}x", theirs >= target * ours
            results.add(name, text, f"{peer} {theirs:.0f} ms", f"{target}x", met)
        elif "H100" in driver.info()["device"]:
            results.add(name, f"{ours:.3f} ms", "", "twice bench", ours <= 2 * plain)
        else:
            results.add(name, f"{ours:.3f} ms")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    driver, cases = Driver(args.dekko), args.cases / "sensor"
    results = Results(driver)
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder, "scene.h5")
        maker = args.cases.parent / "tools/make_sensor_scene.py"
        subprocess.run([sys.executable, maker, scene], check=True)
        # First, while this process is small: a child's peak starts from its parent's.
        stack = case_arguments(scene, cases / "bench-pattern")
        resident = driver.peak_resident_mib(*stack, "--frames=8")
        if driver.on_gpu():
            resident += driver.bench(*stack, "--repeats=1")["peak_bytes"] / MIB
        times = measure(driver, scene, cases, args.rounds)
        report_times(results, driver, times)
        report_effects(results, driver, scene, cases, times["bench"])
    work = "bench-pattern --frames=8, peak memory"
    results.add(work, f"{resident:.0f} MiB", "", "1 GiB", resident <= 1024)
    return int(results.missed)


if __name__ == "__main__":
    sys.exit(main())
