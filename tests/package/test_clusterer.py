"""A Clusterer warns of, and refuses, the same doubtful input as the program."""

import numpy as np
import pytest

import dekko as package

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def event():
    return package.simulate_topo(n_phi=32, pile_up=3)


def changed(data, group, **columns):
    return data | {group: {**data[group], **columns}}


def test_energies_in_gev_draw_one_warning(event):
    clusterer = package.Clusterer(event)
    clusterer({"cells": {"energy": np.zeros(0)}})
    in_gev = changed(event, "cells", energy=event["cells"]["energy"] / 1000)
    with pytest.warns(UserWarning, match="energies look like GeV"):
        clusterer(in_gev)
    clusterer(in_gev)
    both = changed(in_gev, "geometry/noise", sigma=event["geometry/noise"]["sigma"] / 1000)
    with pytest.warns(UserWarning, match="and the noise look like GeV"):
        package.cluster(both)


def test_unusable_noise_draws_a_warning(event):
    sigma = np.append(0, event["geometry/noise"]["sigma"][1:])
    with pytest.warns(UserWarning, match="in 1 row of the noise table"):
        package.cluster(changed(event, "geometry/noise", sigma=sigma))


def test_a_misnamed_id_column_is_refused_at_every_call(event):
    clusterer = package.Clusterer(event)
    clusterer(event)
    ids = event["geometry/cells"]["id"][::-1] + np.uint64(2**63)
    for name in ("cellID", "channel", "channel"):
        with pytest.raises(ValueError, match=f"/cells/{name}: seems to name the cells"):
            clusterer(changed(event, "cells", **{name: ids}))
    with pytest.warns(UserWarning, match="not read: label"):
        clusterer(changed(event, "cells", label=["hit"] * len(ids)))


def test_angles_and_kinds_may_be_left_out(event):
    cells, links = event["geometry/cells"], event["geometry/neighbours"]
    bare = event | {
        "geometry/cells": {name: cells[name] for name in cells.keys() - {"eta", "phi"}},
        "geometry/neighbours": {"offsets": links.offsets, "cell": links["cell"]},
    }
    found, expected = package.cluster(bare), package.cluster(event)
    assert found["clusters"]["et"] == pytest.approx(expected["clusters"]["et"], rel=1e-5)
    with pytest.raises(ValueError, match="/geometry/cells/phi, row 0"):
        package.cluster(changed(event, "geometry/cells", phi=np.degrees(cells["phi"])))


def test_split_role_is_primary_by_default(event):
    samplings = event["geometry/samplings"]
    names = {column: samplings[column] for column in ("name", "calorimeter")}
    primary = names | {"split_role": np.ones(len(names["name"]), int)}
    found, expected = (package.cluster(event | {"geometry/samplings": s}) for s in (names, primary))
    assert np.array_equal(found["members"]["weight"], expected["members"]["weight"])


def test_rows_of_several_events_are_not_taken_for_one(event):
    hits = {"cell": [7, 8, 900], "energy": [5e5, 4e5, 3e5], "event_number": [1, 1, 2]}
    assert list(package.cluster(event | {"cells": hits})["events"]["number"]) == [1, 2]
    hits["event_label"] = hits.pop("event_number")
    with pytest.raises(ValueError, match="/cells/event_label: seems to number the events"):
        package.cluster(event | {"cells": hits})
    found = package.cluster(event | {"cells": hits | {"offsets": [0, 2, 3]}})
    assert list(found["members"].offsets) == [0, 2, 3]
