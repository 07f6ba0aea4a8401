"""Each further effect against its closed form, and all of them whatever the bands and the crop."""

import h5py
import numpy as np
import pytest
from scipy import ndimage, stats

SHAPE = (150, 200)
# Under a chance of one in a thousand, with fixed seeds.
UNLIKELY = 1e-3


def run(dekko, flags, *, threads=1, image="codes", **images):
    with h5py.File(dekko.folder / "in.h5", "w") as file:
        file.update(images)
    dekko("sensor", "in.h5", "--seed", 1, *flags.split(), "-o", "out.h5", threads=threads)
    return stored(dekko, image).astype(float)


def stored(dekko, name):
    with h5py.File(dekko.folder / "out.h5") as file:
        return file[name][()]


def uniform(low, high, shape=SHAPE, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape)


@pytest.mark.parametrize("generator", ["philox", "xorshift"])
def test_constant_maps_give_the_codes_of_the_options(dekko, generator):
    common = f"--generator {generator} --frames 2 --dark 3 --prnu 0.02 --dsnu 0.3 --full-well 900 "
    common += "--row-offset 2 --pixel-offset 3 --bits 10 --digital-gain 2"
    scene = {"photo": uniform(0, 1000), "offset": uniform(-60, 5, seed=1)}
    run(dekko, common + " --read-noise 4 --gain 1.7 --black-level 40", **scene)
    wanted = dekko.datasets("out.h5")
    run(dekko, common, **scene, read_noise=4, gain=np.full(SHAPE, 1.7), black=40)
    assert dekko.datasets("out.h5") == wanted


@pytest.mark.parametrize(
    "flags",
    [
        "--read-noise 900 --read-noise-spread 0.6 --gain-spread 0.05 --black-level 30000",
        "--read-noise 300,700 --generator xorshift --row-noise 50 --ipc 0.03 --pre-adc-limit 900",
        "--read-noise 800 --em-gain 9 --gain 0.3 --inl-codes 0,9,65535 --inl-offsets 0,5,-40",
    ],
)
def test_float32_noise_changes_no_code(dekko, flags):
    # So much noise that float32 alone would round some dozens of these sites wrongly.
    scene = {"photo": uniform(0, 1000), "gain": uniform(0.1, 0.3, seed=1)}
    scene = scene if "--gain " not in flags else {"photo": scene["photo"]}
    flags += " --frames 8" + ("" if "black" in flags else " --black-level 20000")
    wanted = run(dekko, flags + " --precision float64", **scene)
    assert np.array_equal(run(dekko, flags, **scene), wanted)


def test_each_site_has_the_mean_and_variance_of_its_maps(dekko):
    shape, frames = (20, 30), 600
    noise, gain, black = uniform(1, 9, shape), uniform(0.2, 0.9, shape, 1), uniform(400, 500, shape)
    codes = run(dekko, f"--frames {frames}", photo=20, read_noise=noise, gain=gain, black=black)
    variance = (20 + noise**2) / gain**2 + 1 / 12
    pulls = (codes.mean(axis=0) - 20 / gain - black) / np.sqrt(variance / frames)
    assert stats.kstest(pulls.ravel(), "norm").pvalue > UNLIKELY
    squares = frames * codes.var(axis=0) / variance
    assert stats.kstest(squares.ravel(), stats.chi2(frames - 1).cdf).pvalue > UNLIKELY
    run(dekko, "--frames 9", photo=0, read_noise=noise, gain=gain)
    with h5py.File(dekko.folder / "out.h5") as file:
        assert file.attrs["black-level"] == np.ceil(7 * noise.max() / gain.min())


def test_spreads_and_row_noise_have_their_rms(dekko):
    dark = "--size 60,50 --frames 300 --gain 0.1 "
    noises = run(dekko, dark + "--read-noise 2 --read-noise-spread 0.5", photo=0).std(axis=0) / 10
    assert (np.median(noises), np.log(noises).std()) == pytest.approx((2, 0.5), rel=0.04)
    rows = run(dekko, dark + "--row-noise 3", photo=0) / 10
    assert np.ptp(rows, axis=2).max() == 0
    assert (rows.std(axis=0).mean(), rows.std(axis=1).mean()) == pytest.approx((3, 3), rel=0.03)
    spreads = "--size 2000,40 --gain 1e4 --gain-spread 0.02 --column-gain-spread 0.05"
    factors = run(dekko, spreads, photo=2e8)[0] / 2e4
    assert factors.mean(axis=0).std() == pytest.approx(0.05, rel=0.05)
    assert (factors / factors.mean(axis=0)).std() == pytest.approx(0.02, rel=0.03)


@pytest.mark.parametrize(("mean", "stages"), [(0.1, 0), (1, 0), (30, 0), (1, 12)])
def test_em_gain_gives_the_poisson_mixture_of_gammas(dekko, mean, stages):
    flags = f"--size 300,200 --em-gain 300 --em-stages {stages} --cic {mean / 2}"
    codes = np.sort(run(dekko, flags, photo=mean / 2).ravel())
    excess = 2 * 299 * 300 ** (-(stages + 1) / stages) + 1 / 300 - 1 if stages else 1
    n, levels = np.arange(1, 90)[:, None], np.unique(codes[::100])
    below = stats.poisson.pmf(n, mean) * stats.gamma.cdf(levels + 0.5, n / excess, 0, 300 * excess)
    found = np.searchsorted(codes, levels, "right") / codes.size
    distance = np.abs(found - np.exp(-mean) - below.sum(axis=0)).max()
    assert stats.kstwo.sf(distance, codes.size) > UNLIKELY
    assert codes.var() == pytest.approx((1 + excess) * 300**2 * mean, rel=0.08)


def test_the_register_fills_after_the_well(dekko):
    codes = run(dekko, "--size 99,99 --full-well 50 --em-gain 100 --em-full-well 5500", photo=900)
    flags = stored(dekko, "flags")
    assert (codes.max(), set(flags.ravel())) == (5500, {1, 17})
    assert (flags == 17).mean() == pytest.approx(stats.gamma.sf(55, 50), abs=0.015)


def test_ipc_convolves_the_charge_in_the_wells(dekko):
    photo = uniform(0, 9000)
    charge = run(dekko, "--full-well 8000", photo=photo)[0]
    codes = run(dekko, "--full-well 8000 --ipc 0.03125,0.0625,0.015625", photo=photo)[0]
    kernel = np.array([[1, 4, 1], [2, 48, 2], [1, 4, 1]]) / 64
    assert np.array_equal(codes, np.floor(ndimage.correlate(charge, kernel, mode="nearest") + 0.5))


def test_diffusion_blurs_the_means_and_leaves_the_noise_white(dekko):
    star = np.zeros((15, 15))
    star[7, 7] = 4e9
    counts = run(dekko, "--mode counting --diffusion 0.8", image="counts", photo=star)[0]
    ends = np.arange(-7.5, 8)[:, None] - np.linspace(-0.4995, 0.4995, 1000)
    shares = np.diff(stats.norm.cdf(ends, scale=0.8).mean(axis=1))
    assert counts / 4e9 == pytest.approx(np.outer(shares, shares), abs=6e-5)
    flat = run(dekko, "--size 200,150 --diffusion 2", photo=400)[0]
    assert (flat[0].mean(), flat.var()) == pytest.approx((400, 400), rel=0.03)
    assert abs(np.corrcoef(flat[1:].ravel(), flat[:-1].ravel())[0, 1]) < 0.02


def test_a_ramp_sums_its_steps_and_is_read_with_new_noise(dekko):
    photo = uniform(0, 400)
    steps = run(dekko, "--frames 8", photo=photo).reshape(2, 4, *SHAPE)
    ramps = np.minimum(steps.cumsum(axis=1), 1000).reshape(8, *SHAPE)
    assert np.array_equal(run(dekko, "--reads 4 --full-well 1000", photo=photo), ramps[:4])
    later = "--reads 4 --full-well 1000 --first-frame 2 --frames 5 --read-noise 9"
    noise = (run(dekko, later, photo=photo) - ramps[2:7]).reshape(5, -1)
    assert np.cov(noise) == pytest.approx(81 * np.eye(5), abs=3)


def test_cosmic_rays_leave_the_charge_of_their_paths(dekko):
    rays = "--size 500,400 --frames 8 --cosmic-rays 0.004 --cosmic-depth 2 --cosmic-charge 300"
    codes = run(dekko, rays, photo=0)
    assert np.array_equal(stored(dekko, "flags"), 128 * (codes > 0))
    # The mean path through a layer is twice its depth.
    assert codes.mean() == pytest.approx(0.004 * 2 * 2 * 300, rel=0.05)
    assert codes[:, :16].mean() == pytest.approx(codes.mean(), rel=0.25)


@pytest.mark.parametrize(("mean", "dead_time"), [(6, 0.15), (1e5, 1e-5)])
def test_dead_time_gives_the_counts_of_a_non_paralysable_counter(dekko, mean, dead_time):
    flags = f"--mode counting --size 200,100 --dead-time {dead_time}"
    counts = np.sort(run(dekko, flags, image="counts", photo=mean).ravel())
    n = np.unique(counts)
    at_most = stats.gamma.sf(mean * (1 - n * dead_time), n + 1)
    distance = np.abs(np.searchsorted(counts, n, "right") / counts.size - at_most).max()
    assert stats.kstwo.sf(distance, counts.size) > UNLIKELY


EVERYTHING = (
    "--diffusion 0.4 --ipc 0.02,0.01,0.003 --cosmic-rays 0.002 --cosmic-depth 5 --prnu 0.02 "
    "--read-noise-spread 0.3 --row-noise 2 --gain-spread 0.01 --column-gain-spread 0.01 "
    "--row-offset 2 --column-offset 1 --pixel-offset 3 --full-well 1500 --black-level 200 "
    "--negative flag --first-frame 1 "
)


@pytest.mark.parametrize(
    ("more", "stack"), [("--reads 3 --frames 4", 1), ("--em-gain 9 --cic 1", 3)]
)
def test_bands_threads_and_crops_change_nothing(dekko, more, stack):
    shape = (120, 400)
    images = {"photo": uniform(-9, 900, (stack, *shape)), "read_noise": uniform(1, 3, shape)}
    images |= {"gain": uniform(1, 2, shape, 1), "offset": uniform(-9, 9, shape, 2)}
    whole = run(dekko, EVERYTHING + more, **images)
    wanted, flags = dekko.datasets("out.h5"), stored(dekko, "flags")
    run(dekko, EVERYTHING + more + " --max-memory 1MiB", threads=3, **images)
    assert dekko.datasets("out.h5") == wanted
    # The margin is 3 sites, where the sensor has them.
    crop = EVERYTHING + more + " --sensor-size 400,120 --origin 40,1 --size 359,100"
    wider = {name: image[..., :104, 37:] for name, image in images.items()}
    found = run(dekko, crop + " --max-memory 1MiB", **wider)
    assert np.array_equal(found, whole[:, 1:101, 40:399])
    assert np.array_equal(stored(dekko, "flags"), flags[:, 1:101, 40:399])


BAD = np.ones((40, 50))
BAD[33, 7] = -1


@pytest.mark.parametrize(
    ("flags", "images", "saying"),
    [
        ("", {"gain": BAD}, "/gain[0, 33, 7] must be positive"),
        ("", {"read_noise": BAD}, "/read_noise[0, 33, 7] is negative"),
        ("", {"black": np.where(BAD < 0, np.nan, 9)}, "/black[0, 33, 7] is not finite"),
        ("--diffusion 1", {"photo": [BAD**2, BAD]}, "/photo[1, 33, 7] is negative"),
        ("--ipc 0.01", {"dark": [BAD**2, BAD]}, "/dark[1, 33, 7] is negative"),
        ("--gain 2", {"gain": 2}, "the option gain cannot be given with /gain"),
        ("--ipc 0.01 --sensor-size 99,99", {}, "give size"),
        ("--ipc 0.01 --sensor-size 99,99 --size 50,40", {}, "with the margin"),
        ("--reads 2", {"photo": np.ones((2, 3, 3))}, "reads needs one image"),
        ("--reads 2 --em-gain 5", {}, "reads cannot be given with em-gain"),
        ("--em-gain 300 --em-stages 8", {}, "below 2^em-stages"),
        ("--dead-time 0.1", {}, "no meaning in adc mode"),
        ("--extra a --deterministic a --cic 1", {"extra/a": 1}, "cannot be given with cic"),
    ],
)
def test_refuses(dekko, flags, images, saying):
    with h5py.File(dekko.folder / "in.h5", "w") as file:
        file.update({"photo": BAD**2} | images)
    dekko.refuses("sensor", "in.h5", *flags.split(), saying=saying)


@pytest.mark.parametrize(
    ("camera", "signal"),
    [("scmos-camera", 50 / 0.46), ("emccd", 50 * 300 / 12), ("infrared-array", 250)],
)
def test_the_example_cameras_give_their_codes_for_50_electrons(dekko, camera, signal):
    flags = f"--size 200,150 --config {dekko.root}/examples/options/{camera}.toml"
    last = run(dekko, flags, photo=50)[-1]
    with h5py.File(dekko.folder / "out.h5") as file:
        assert last.mean() - file.attrs["black-level"] == pytest.approx(signal, rel=0.03)
