"""A small simulated calorimeter, and files as dictionaries of arrays."""

import h5py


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
