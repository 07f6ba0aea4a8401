"""A small simulated calorimeter, and files as dictionaries of arrays."""

import h5py
import numpy as np
from scipy.sparse import csr_matrix


def load(path):
    arrays = {}

    def keep(name, item):
        if isinstance(item, h5py.Dataset):
            arrays[name] = item[()]

    with h5py.File(path) as file:
        file.visititems(keep)
    return arrays


def save(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values


def group(arrays, name):
    return {key.rpartition("/")[2]: v for key, v in arrays.items() if key.startswith(name + "/")}


def without(arrays, *prefixes):
    return {key: values for key, values in arrays.items() if not key.startswith(prefixes)}


def link_matrix(data, kinds):
    links = group(data, "geometry/neighbours")
    size = len(links["offsets"]) - 1
    matrix = csr_matrix((links["kind"] & kinds, links["cell"], links["offsets"]), (size, size))
    matrix.eliminate_zeros()
    return matrix


def grid(blocks, n_phi=4):
    """Barrel blocks of (layer, eta_min, eta_max, n_eta), with a noise of 10 MeV."""
    columns = dict(zip(("layer", "eta_min", "eta_max", "n_eta"), np.transpose(blocks), strict=True))
    same = {
        "sampling": 0,
        "n_phi": n_phi,
        "r": 1500,
        "z": 0,
        "thickness": 50,
        "sigma": 10,
        "flags": 0,
    }
    columns |= {name: np.full(len(blocks), value) for name, value in same.items()}
    names = {"geometry/samplings/name": ["all"], "geometry/samplings/calorimeter": ["CALO"]}
    return names | {f"geometry/grid/{name}": values for name, values in columns.items()}


def simulate(dekko, *options):
    """Three events with explicit tables. Leaves the grid in grid.h5 and the clusters in out.h5."""
    dekko("simulate", "topo", "--events=3", "--n-phi=32", "--pile-up=3", *options, "-o", "grid.h5")
    dekko("cluster", "grid.h5", "--write-geometry", "tables.h5", "-o", "out.h5")
    return without(load(dekko.folder / "grid.h5"), "geometry") | load(dekko.folder / "tables.h5")


def cluster(dekko, arrays, *options):
    """The output's bits."""
    save(dekko.folder / "in.h5", arrays)
    dekko("cluster", "in.h5", *options, "-o", "result.h5")
    return dekko.datasets("result.h5")
