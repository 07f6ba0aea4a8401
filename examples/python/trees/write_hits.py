"""Writes hits.root: showers in an end-cap, under EDM4hep's names, to try `python -m dekko` on."""

import awkward as ak
import numpy as np
import uproot

rng = np.random.default_rng(0)
x, y = 25.0 * (np.indices((80, 80)).reshape(2, -1) - 39.5)
energy = rng.normal(0, 0.02, (10, len(x)))  # GeV
for event in energy:
    for centre_x, centre_y in rng.uniform(-900, 900, (12, 2)):
        event += rng.exponential(3) * np.exp(-np.hypot(x - centre_x, y - centre_y) / 20)
is_hit = (energy > 0.04) & (np.hypot(x, y) > 150)
cell = is_hit.nonzero()[1]
columns = {"cellID": cell.astype("u8"), "energy": energy[is_hit]}
columns |= {"position.x": x[cell], "position.y": y[cell], "position.z": np.full(len(cell), 3500.0)}
branches = {f"EcalEndcapHits.{n}": ak.unflatten(v, is_hit.sum(axis=1)) for n, v in columns.items()}
with uproot.recreate("hits.root") as file:
    file.mktree("events", {name: array.type.content for name, array in branches.items()})
    file["events"].extend(branches)
