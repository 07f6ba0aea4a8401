"""Writing and reading ROOT and Parquet files with their own libraries alone."""

import contextlib
import io
import sys
import warnings
from unittest import mock

import numpy as np
import pytest

from dekko import __main__ as command_line
from dekko import _native

ak = pytest.importorskip("awkward")
uproot = pytest.importorskip("uproot")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

FORMATS = ["ttree", "rntuple", "parquet", "feather"]


def lists(table, values):
    return ak.unflatten(values, np.diff(table.offsets))


def muon_branches(data, is_digitised=False):
    """As ACTS writes them."""
    points, buckets = data["space_points"], data["buckets"]
    own = {"muonId": points["muon_id"], "driftRadius": points["drift_radius"]}
    own["bucketId"] = np.repeat(
        np.arange(len(buckets["end"]), dtype="u2"), buckets["end"] - buckets["start"]
    )
    own |= {f"localPos{axis.upper()}": points[f"position_{axis}"] for axis in "xyz"}
    for theirs, ours in (("sensorDir", "direction"), ("toNextDir", "to_next")):
        x, y, z = (points[f"{ours}_{axis}"] for axis in "xyz")
        own |= {
            f"{theirs}Theta": np.degrees(np.arctan2(np.hypot(x, y), z)),
            f"{theirs}Phi": np.degrees(np.arctan2(y, x)),
        }
    exchanged = is_digitised & (points["muon_id"] & 0xE0 == 0)
    own["covLoc0"] = np.where(exchanged, points["variance_eta"], points["variance_phi"])
    own["covLoc1"] = np.where(exchanged, 1e6, points["variance_eta"])
    own |= {"time": points["time"] * 299.792458, "covT": points["variance_time"] * 299.792458**2}
    return {"event_id": np.arange(len(points.offsets) - 1)} | {
        f"spacePoint_{n}": lists(points, v) for n, v in own.items()
    }


def as_arrow(branches):
    return pa.table(
        {name: ak.to_arrow(ak.Array(v), extensionarray=False) for name, v in branches.items()}
    )


def write(path, branches, kind="ttree", name="events", blocks=3):
    entries = len(next(iter(branches.values())))
    size = entries // blocks + 1
    if kind == "parquet":
        pq.write_table(as_arrow(branches), path, row_group_size=size)
    elif kind == "feather":
        pytest.importorskip("pyarrow.feather").write_feather(
            as_arrow(branches), path, chunksize=size
        )
    else:
        with uproot.recreate(path) as file:
            types = {key: ak.Array(values).type.content for key, values in branches.items()}
            tree = (file.mktree if kind == "ttree" else file.mkrntuple)(name, types)
            for start in range(0, entries, size):
                tree.extend({key: values[start : start + size] for key, values in branches.items()})
    return path


def read(path):
    if path.suffix == ".parquet":
        return ak.from_arrow(pq.read_table(path))
    with uproot.open(path) as file:
        return file["events"].arrays()


def flat(branch):
    return ak.to_numpy(ak.flatten(branch), allow_missing=False)


def command(*arguments, status=0):
    """`python -m dekko` in this process, which spares the imports. Gives what it prints."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["dekko", *map(str, arguments)]),
        mock.patch.object(_native, "remove_outputs_on_signals"),
        mock.patch("os.execv", side_effect=AssertionError("the program would run")),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("always", UserWarning)
        assert command_line.main() == status, printed.getvalue()
    return printed.getvalue()


def refuses(folder, *arguments, saying, output="earlier.root"):
    earlier = folder / output
    earlier.write_bytes(b"an earlier result")
    before = set(folder.iterdir())
    line = command(*arguments, "-o", earlier, status=2)
    assert line.count("\n") == 1, line
    for words in [saying] if isinstance(saying, str) else saying:
        assert words in line, line
    assert earlier.read_bytes() == b"an earlier result" and set(folder.iterdir()) == before
