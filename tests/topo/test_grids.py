"""The cells and links that a grid expands to."""

import numpy as np
import pytest
from calorimeter import cluster, grid, group, link_matrix, load


def links_of(dekko, tables):
    cluster(dekko, tables, "--write-geometry=tables.h5")
    return link_matrix(load(dekko.folder / "tables.h5"), 0xFFF).toarray()


def test_a_grid_has_the_links_and_places_of_the_rules(dekko):
    blocks = {
        "sampling": [0, 0, 1, 2],
        "layer": [0, 0, 1, 2],
        "eta_min": [-0.4, 0.6, -0.1, 0.3],
        "eta_max": [0.6, 1.2, 0.8, 0.9],
        "n_eta": [5, 2, 3, 4],
        "n_phi": [6, 4, 3, 9],
        "r": [1000, 0, 1200, 1400],
        "z": [0, 2000, 0, 0],
        **{name: [2] * 4 for name in ("thickness", "sigma", "flags")},
    }
    data = {f"geometry/grid/{name}": values for name, values in blocks.items()}
    data["geometry/samplings/name"] = ["a", "b", "c"]
    data["geometry/samplings/calorimeter"] = ["E", "E", "H"]
    cluster(dekko, data, "--write-geometry=tables.h5")
    tables = load(dekko.folder / "tables.h5")
    bins = []  # Layer, the edges in eta, and the edges in 36ths of a turn.
    for _, layer, low, high, n_eta, n_phi, *_ in zip(*blocks.values(), strict=True):
        eta, step = np.linspace(low, high, n_eta + 1), 36 // n_phi
        bins += [
            (layer, *eta[i : i + 2], j, j + step) for i in range(n_eta) for j in range(0, 36, step)
        ]
    layer, low, high, left, right = (np.array(c)[:, None] for c in zip(*bins, strict=True))
    in_eta = np.minimum(high, high.T) - np.maximum(low, low.T) > 1e-9
    in_phi = np.minimum(right, right.T) > np.maximum(left, left.T)
    below, before = np.abs(low - high.T) <= 1e-9, left == right.T % 36
    flat = in_eta * (before + 2 * before.T) + in_phi * (4 * below + 8 * below.T)
    flat += 16 * ((below | below.T) & (before | before.T))
    deep = np.array([[0, 0x40, 0x800], [0x20, 0, 0x800], [0x400, 0x400, 0]])[layer, layer.T]
    # Layer 1 parts the other two, up to its end at 0.8.
    deep *= (abs(layer - layer.T) == 1) | (np.minimum(high, high.T) > 0.8)
    expected = np.where(layer == layer.T, flat, deep * (in_eta & in_phi))
    assert np.array_equal(link_matrix(tables, 0xFFF).toarray(), expected)
    cells = group(tables, "geometry/cells")
    radius = np.hypot(cells["x"], cells["y"])
    assert np.arcsinh(cells["z"] / radius) == pytest.approx((low + high)[:, 0] / 2, abs=1e-6)
    assert np.arctan2(cells["y"], cells["x"]) == pytest.approx(
        ((left + right)[:, 0] / 36 - 1) * np.pi, abs=1e-6
    )
    disk = np.pi * 2000**2 * (np.sinh(0.6) ** -2 - np.sinh(1.2) ** -2)
    assert cells["volume"][30:38].sum() == pytest.approx(2 * disk)
    tube = 2 * np.pi * 1000**2 * (np.sinh(0.6) + np.sinh(0.4))
    assert cells["volume"][:30].sum() == pytest.approx(2 * tube)


def test_float32_edges_give_the_links_of_float64(dekko):
    # Edges of one block fall on inner bin edges of others, and some are no short decimals.
    blocks = [(0, -1.4, 1.4, 112), (1, -1.2, 1.2, 48), (2, -1, 1 / 3, 20), (2, 1 / 3, 4.9, 137)]
    exact = grid(blocks)
    expected = links_of(dekko, exact)
    low, high = (f"geometry/grid/{name}" for name in ("eta_min", "eta_max"))
    rounded = exact | {name: exact[name].astype("f4") for name in (low, high)}
    assert np.array_equal(links_of(dekko, rounded), expected)
    for towards in (-np.inf, np.inf):
        computed = rounded | {high: np.nextafter(rounded[high], np.float32(towards))}
        assert np.array_equal(links_of(dekko, computed), expected)


def test_only_the_order_of_layer_numbers_matters(dekko):
    def numbered(*layers):
        barrel = [(layer, -1, 1, 4) for layer in layers[:3]]
        return links_of(dekko, grid([*barrel, *((layer, 2, 3, 2) for layer in layers[3:])]))

    expected = numbered(0, 1, 2, 0, 1)
    assert np.count_nonzero(expected == 0x40) == (4 + 4 + 2) * 4
    assert np.array_equal(numbered(1, 2, 12, 5, 6), expected)
    assert np.array_equal(numbered(-(2**31), 7, 2**31 - 1, 0, 8), expected)


def test_a_crack_narrower_than_half_a_bin_parts_nothing(dekko):
    def cracked(gap):
        layers = [(0, -1, 1, 20), (1, -1, -gap / 2, 10), (1, gap / 2, 1, 10), (2, -1, 1, 20)]
        return links_of(dekko, grid(layers))

    whole, narrow, wide = cracked(0), cracked(0.002), cracked(0.1)
    assert np.array_equal(narrow & 0x1F, whole & 0x1F)
    first, left, right, last = slice(80), slice(80, 120), slice(120, 160), slice(160, 240)
    assert narrow[left, right].any() and not narrow[first, last].any()
    assert wide[first, last].any() and not wide[left, right].any()
