"""Memory, threads and the interpreter. The tests for CuPy and torch need a GPU build."""

import gc
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from comparing import assert_same_bits

import dekko as package
from dekko._arrays import on_host


@pytest.fixture(scope="module")
def points():
    table = package.simulate_seeding(pile_up=10)["spacepoints"]
    return {axis: table[axis] for axis in "xyz"}


def seeds_of(points):
    return package.seed({"spacepoints": points})


def test_other_types_and_layouts_are_converted(points):
    wanted = seeds_of(points)
    assert len(wanted["seeds"]["pt"]) > 100
    for convert in [
        lambda a: a.astype(">f4"),
        lambda a: a.astype(float).tolist(),
        lambda a: np.repeat(a, 2)[::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1),
        np.ma.array,
    ]:
        assert_same_bits(seeds_of({axis: convert(a) for axis, a in points.items()}), wanted)
    assert_same_bits(seeds_of(np.rec.fromarrays(points.values(), names="x,y,z")), wanted)
    pd = pytest.importorskip("pandas")
    assert_same_bits(seeds_of(pd.DataFrame(points).assign(note="ignored")), wanted)


def test_what_cannot_be_converted_is_refused(points):
    n = len(points["x"])
    for change, saying in [
        ({"x": points["x"].astype(complex)}, "/spacepoints/x: must hold numbers"),
        ({"x": np.ma.masked_greater(points["x"], 0)}, "masked"),
        ({"x": points["x"][:, None]}, "1 dimension"),
        ({"x": points["x"][1:]}, "rows"),
        ({"x": np.full(n, 1e60)}, "x is inf"),
        ({"volume_id": np.full(n, 2**31)}, "row 0: 2147483648 is not an exact int32"),
        ({"id": np.full(n, 0.5)}, "not an exact int64"),
        ({"id": np.full(n, 2.0**60)}, "not an exact int64"),
        ({"offsets": [0, n + 1]}, "offsets must rise"),
    ]:
        with pytest.raises(ValueError, match=saying):
            seeds_of(points | change)
    with pytest.raises(ValueError, match="/spacepoints/x: is missing"):
        package.seed(points)
    with pytest.raises(ValueError, match="must be a mapping"):
        package.seed(np.ones((4, 4)))


def test_images_of_any_type_and_order():
    photo = np.arange(600).reshape(20, 30)
    wanted = package.sensor({"photo": photo.astype("f4")}, seed=1)
    for other in [photo, photo.astype("u2"), np.asfortranarray(photo, float)]:
        assert_same_bits(package.sensor({"photo": other}, seed=1), wanted)
    data = package.simulate_bragg(size=(100, 90), frames=2, resolution=4)
    wide = data | {"images": data["images"].astype(">i8"), "mask": data["mask"] != 0}
    assert_same_bits(package.integrate(wide), package.integrate(data))
    with pytest.raises(ValueError, match="not floats"):
        package.integrate(data | {"images": data["images"] * 1.0})


def test_nothing_is_copied_and_outputs_are_used_again(points):
    assert on_host(points["x"]) is points["x"]
    if package.device().is_gpu:
        pytest.skip("NumPy's arrays are copies on a GPU")
    finder = package.SeedFinder()
    places = set()
    for _ in range(6):
        pt = finder({"spacepoints": points})["seeds"]["pt"]
        assert not pt.flags.owndata
        places.add(pt.ctypes.data)
    assert len(places) == 2


def test_results_outlive_later_calls_and_their_algorithm(points):
    finder = package.SeedFinder()
    parts = [{axis: a[i::2] for axis, a in points.items()} for i in (0, 1)] + [points] * 3
    kept = [finder({"spacepoints": part}) for part in parts]
    lone = kept[0]["seeds"]["pt"]
    copy = lone.copy()
    for part, result in zip(parts, kept, strict=True):
        assert_same_bits(result, seeds_of(part))
    del kept, result
    for _ in range(3):
        finder({"spacepoints": points})
    del finder
    gc.collect()
    assert np.array_equal(lone, copy)


def test_empty_input():
    nothing = seeds_of({axis: [] for axis in "xyz"})["seeds"]
    assert nothing["pt"].shape == (0,)
    assert list(nothing.offsets) == [0, 0]


def test_threads_share_an_algorithm(points):
    finder = package.SeedFinder()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(finder, [{"spacepoints": points}] * 12):
            assert_same_bits(result, seeds_of(points))


def test_other_threads_run_during_a_call(points):
    """With a long switch interval, the other thread can only run if the call lets go of the GIL."""
    finder, ticks, stop = package.SeedFinder(), [], threading.Event()
    data = {"spacepoints": {axis: np.tile(a, 40) for axis, a in points.items()}}
    data["spacepoints"]["offsets"] = np.arange(41) * len(points["x"])

    def tick():
        while not stop.is_set():
            ticks.append(time.sleep(0))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    thread = threading.Thread(target=tick)
    thread.start()
    before = len(ticks)
    finder(data)
    during = len(ticks) - before
    stop.set()
    sys.setswitchinterval(interval)
    thread.join()
    assert during > 0


def run_python(code):
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=100, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_interpreter_exits_cleanly_with_arrays_alive():
    run_python(
        "import ctypes, dekko, threading\n"
        "data = dekko.simulate_muon(); finder = dekko.SegmentFinder(); kept = finder(data)\n"
        "cycle = [kept['segments']]; cycle.append(cycle)\n"
        "ctypes.pythonapi.Py_IncRef(ctypes.py_object(finder(data)['segments']['chi2']))\n"
        "def forever():\n"
        "    while True: finder(data)\n"
        "threading.Thread(target=forever, daemon=True).start()\n"
    )


def test_a_fork_after_a_call_is_refused_rather_than_left_hanging():
    said = run_python(
        "import dekko, os, warnings\n"
        "warnings.simplefilter('ignore'); dekko.simulate_muon()\n"
        "if os.fork() == 0:\n"
        "    try: dekko.simulate_muon()\n"
        "    except RuntimeError as error: print(error, flush=True)\n"
        "    os._exit(0)\n"
        "os.wait()\n"
    )
    assert "spawn" in said


def test_only_a_gpu_that_exists_can_be_selected():
    with pytest.raises(ValueError, match="there is no GPU 99"):
        package.select_gpu(99)
    if package.device().is_gpu:
        script = "import dekko; dekko.select_gpu(0); assert dekko.device().number == 0"
        subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture(params=["cupy", "torch"])
def gpu(request):
    """The framework, a copy to the device, and a context with a stream that waits for no other."""
    if not package.device().is_gpu:
        pytest.skip("needs a GPU build")
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return module, module.asarray, module.cuda.Stream(non_blocking=True)
    return module, lambda a: module.from_numpy(a).cuda(), module.cuda.stream(module.cuda.Stream())


def from_gpu(array):
    return array.get() if hasattr(array, "get") else array.cpu().numpy()


def test_gpu_arrays_stay_there_and_wait_for_their_stream(gpu, points):
    _, to_gpu, stream = gpu
    wanted = seeds_of(points)["seeds"]
    finder = package.SeedFinder()
    with stream:
        busy = to_gpu(np.ones(1 << 27, "f4"))
        original = {axis: to_gpu(a) for axis, a in points.items()}
        for _ in range(3):
            late = {axis: a * 0 for axis, a in original.items()}
            for _ in range(100):
                busy += 1
            for axis in late:
                late[axis] += original[axis]
            found = finder({"spacepoints": late})["seeds"]
            assert type(found["pt"]) is type(busy)
            assert_same_bits({name: from_gpu(a) for name, a in found.items()}, wanted)


def test_gpu_images_and_refusals(gpu, points):
    _, to_gpu, _ = gpu
    photo = np.arange(600.0).reshape(20, 30)
    codes = package.sensor({"photo": to_gpu(photo)}, seed=1)["codes"]
    assert np.array_equal(from_gpu(codes), package.sensor({"photo": photo}, seed=1)["codes"])
    assert len(seeds_of({axis: to_gpu(a[:2]) for axis, a in points.items()})["seeds"]["pt"]) == 0
    with pytest.raises(ValueError, match="contiguous"):
        package.sensor({"photo": to_gpu(photo).T})
    with pytest.raises(ValueError, match="must be float32, but is float64"):
        seeds_of(points | {"x": to_gpu(points["x"].astype(float))})
