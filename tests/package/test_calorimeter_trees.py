"""Calorimeter hits from ROOT and Parquet to a friend tree, with no geometry or with maps."""

import os
from pathlib import Path

import numpy as np
import pytest
from comparing import assert_same_bits
from trees import ak, command, flat, lists, read, refuses, uproot, write

import dekko as package
from dekko import plot

OPTIONS = ["--noise", "10MeV", "--reach", "35"]


def collection(rng, z, first_id):
    """Five events in a wall of 10 by 10 cells, of which the second is empty."""
    counts = rng.integers(20, 60, 5) * (np.arange(5) != 1)
    cell = np.concatenate([rng.permutation(100)[:n] for n in counts])
    position = {"x": 20 * (cell // 10) + 400, "y": 20 * (cell % 10), "z": z + 0 * cell}
    position = ak.zip({axis: values.astype("f4") for axis, values in position.items()})
    energy = (rng.integers(1, 40, len(cell)) / 256).astype("f4")
    hits = {
        "cellID": np.uint64(first_id) + cell.astype("u8"),
        "energy": energy,
        "position": position,
    }
    return ak.unflatten(ak.zip(hits), counts)


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    header = ak.zip({"eventNumber": np.arange(10, 15), "runNumber": np.full(5, 7)})[:, None]
    return {
        "Ecal": collection(rng, 3000, 2**63),
        "Hcal": collection(rng, 3030, 500),
        "Clusters": collection(rng, 0, 0)[["energy", "position"]],
        "EventHeader": ak.from_regular(header),
    }


def write_edm4hep(path, events, kind="ttree"):
    if kind != "ttree":
        return write(path, events, kind)
    branches = {}
    for name, records in events.items():
        for field in records.fields:
            inner = records[field]
            branches |= {f"{name}.{field}.{f}": inner[f] for f in inner.fields} or {
                f"{name}.{field}": inner
            }
    return write(path, branches)


@pytest.mark.parametrize("kind", ["ttree", "rntuple", "parquet"])
def test_members_name_their_hits_and_add_up_to_the_energy_in_gev(tmp_path, events, kind):
    path, out = write_edm4hep(tmp_path / "reco", events, kind), tmp_path / "clusters.root"
    refuses(tmp_path, "cluster", path, *OPTIONS, saying="hits must choose from Ecal, Hcal\n")
    command(
        "cluster",
        path,
        "--hits=Ecal,hcal",
        *OPTIONS,
        "--split-energy=0.1GeV",
        "--batch-size=2",
        "-o",
        out,
    )
    found = read(out)
    assert found.event.tolist() == [10, 11, 12, 13, 14] and found.run.tolist() == [7] * 5
    assert set(flat(found.members_collection)) == {0, 1} and flat(found.members_weight).min() < 1
    for entry, own in enumerate(found.tolist()):
        both = [events[name][entry].tolist() for name in ("Ecal", "Hcal")]
        hits = [
            both[c][row]
            for c, row in zip(own["members_collection"], own["members_row"], strict=True)
        ]
        assert [hit["cellID"] for hit in hits] == own["members_id"]
        shares = np.array([hit["energy"] for hit in hits]) * own["members_weight"]
        ranges = map(slice, own["clusters_hits_begin"], own["clusters_hits_end"])
        assert np.allclose(
            [shares[rows].sum() for rows in ranges], own["clusters_energy"], rtol=1e-6
        )


@pytest.mark.parametrize("key", ["id", "position"])
@pytest.mark.parametrize("later", [[], OPTIONS])
def test_the_program_gives_the_same_from_a_converted_file(dekko, events, key, later):
    path = write_edm4hep(dekko.folder / "reco.root", events)
    reading = [path, "--hits=Ecal,Hcal", f"--cell-key={key}"]
    command("cluster", *reading, *OPTIONS, "-o", dekko.folder / "direct.h5")
    command("convert", *reading, *([] if later else OPTIONS), "-o", dekko.folder / "cells.h5")
    dekko("cluster", "cells.h5", *later, "-o", "converted.h5")
    assert dekko.datasets("converted.h5") == dekko.datasets("direct.h5")


def test_arrays_in_memory_and_an_object_without_a_geometry(tmp_path, events):
    options = {"hits": ["Ecal", "Hcal"], "noise": {"Ecal": "10 MeV", "Hcal": 20}, "reach": 35}
    wanted = package.cluster(write_edm4hep(tmp_path / "reco.root", events), **options)
    entries = ak.zip(events, depth_limit=1)
    assert_same_bits(package.cluster(entries, **options), wanted)
    clusterer = package.Clusterer(**options)
    for entry, found in enumerate(clusterer.stream(entries[i : i + 1] for i in range(5))):
        assert np.array_equal(found["members"]["id"], wanted["members"].event(entry)["id"])


def test_a_flat_ntuple_needs_the_unit_of_its_energies(tmp_path, events):
    hits = events["Ecal"]
    branches = {"evt": np.repeat(np.arange(5), ak.num(hits)), "cell_e": flat(hits.energy)}
    path = write(
        tmp_path / "in.root", branches | {f"cell_{a}": flat(hits.position[a]) for a in "xyz"}
    )
    reading = ["cluster", path, "--column", "energy=cell_e", *OPTIONS]
    refuses(tmp_path, *reading, saying="cell_e: its unit is not known; set energy-unit")
    command(*reading, "--energy-unit=GeV", "-o", tmp_path / "out.parquet")
    found = read(tmp_path / "out.parquet")
    wanted = package.cluster(ak.zip(events, depth_limit=1), hits="Ecal", noise=10, reach=35)
    assert found.event.tolist() == [0, 2, 3, 4]
    assert np.allclose(1000 * flat(found.clusters_energy), wanted["clusters"]["energy"], rtol=1e-6)


def test_faults_that_the_library_finds_name_the_branch(tmp_path, events):
    hits = events["Ecal"]
    twice = ak.concatenate([hits[:3], ak.concatenate([hits[3:], hits[3:, :1]], axis=1)])
    path = write_edm4hep(tmp_path / "reco.root", events | {"Ecal": twice})
    saying = [f"{path}: Ecal.cellID, entry 3, row {len(hits[3])}", "listed twice"]
    refuses(tmp_path, "cluster", path, "--hits=Ecal", *OPTIONS, saying=saying)


@pytest.mark.parametrize("has_cells", [True, False])
def test_key4heps_maps_with_stray_links_and_noise_offsets(tmp_path, has_cells):
    data = package.simulate_topo(events=3, n_phi=16, pile_up=1, zero_suppression=1)
    cells, links, hits = data["geometry/cells"], data["geometry/neighbours"], data["cells"]
    ids = np.uint64(2**63) + cells["id"] * np.uint64(3)
    linked = lists(links, ids[links["cell"]])
    strays = [linked[:, :1], ids[:, None], (ids + np.uint64(1))[:, None]]
    neighbours = {
        "cellId": ids[::-1],
        "neighbours": ak.concatenate([linked, *strays], axis=1)[::-1],
    }
    sigma = (np.ceil(data["geometry/noise"]["sigma"] / 1000 * 1024) / 1024).astype("f4")
    noise = {"cellId": ids[::-1], "noiseLevel": sigma[::-1], "noiseOffset": np.full(len(ids), 0.5)}
    energy = np.round(hits["energy"] / 1000 * 1024) / 1024
    branches = {"cellID": ids[hits["cell"]], "energy": energy + 0.5} | {
        f"position.{a}": cells[a][hits["cell"]] for a in "xyz"
    }
    options = {
        "neighbour_map": write(tmp_path / "links.root", neighbours, name="neighbours"),
        "noise_map": write(tmp_path / "noise.root", noise, name="noisyCells"),
    }
    if has_cells:
        options["geometry"] = write(
            tmp_path / "cells.root", {"cellId": ids} | {a: cells[a] for a in "xyz"}
        )
    path = write(
        tmp_path / "in.root", {f"Hits.{name}": lists(hits, v) for name, v in branches.items()}
    )
    known = np.arange(len(ids)) if has_cells else np.unique(hits["cell"])
    dropped = 2 * len(known) + np.isin(links["cell"][links.offsets[known]], known).sum()
    with pytest.warns(UserWarning, match=f"dropped {dropped:,} links"):
        found = package.cluster(path, hits="Hits", split=False, et_cut=-1e9, **options)

    explicit = {
        "geometry/cells": {a: cells[a] for a in "xyz"},
        "geometry/noise": {"sigma": 1000 * sigma},
    }
    explicit["geometry/neighbours"] = {"cell": links["cell"], "offsets": links.offsets}
    explicit["cells"] = {"cell": hits["cell"], "energy": 1000 * energy, "offsets": hits.offsets}
    wanted = package.cluster(explicit, split=False, et_cut=-1e9, member_hits=True)

    def groups(result):
        clusters, rows = result["clusters"], lists(result["members"], result["members"]["row"])
        members = ak.unflatten(ak.flatten(rows), clusters["n_cells"]).tolist()
        return dict(
            zip(
                zip(clusters.event_of_rows(), map(tuple, members), strict=True),
                clusters["energy"],
                strict=True,
            )
        )

    assert groups(found).keys() == groups(wanted).keys() and len(groups(found)) > 5
    for key, energy in groups(wanted).items():
        assert groups(found)[key] == pytest.approx(energy + 500 * len(key[1]), rel=1e-5)

    write(tmp_path / "noise.root", {name: values[:5] for name, values in noise.items()})
    with pytest.raises(ValueError, match=r"noise\.root: has no entry for the cell with id"):
        package.cluster(path, hits="Hits", **options)


def test_a_wall_is_drawn_in_x_and_y(tmp_path, events):
    path = write_edm4hep(tmp_path / "reco.root", events)
    picture = tmp_path / "clusters.svg"
    command(
        "cluster",
        path,
        "--hits=Ecal,Hcal",
        *OPTIONS,
        "-o",
        tmp_path / "out.root",
        "--picture",
        picture,
    )
    assert "x [mm]" in picture.read_text()
    panel = plot.clusters(package.load(tmp_path / "out.root"), event=2).axes[0]
    marks = panel.collections[0].get_offsets()
    assert len(marks) and (abs(marks - [490, 90]) <= 90).all()


def real(name):
    path = Path(os.environ.get("DEKKO_CASES", "absent"), "../real/calorimeters", name)
    return path if path.exists() else pytest.skip(f"{name} is not beside DEKKO_CASES")


@pytest.mark.parametrize("name", ["cms_ecal_2012.root", "cms_ecal_2012_first10.parquet"])
def test_the_links_of_cms_are_those_of_its_ids(tmp_path, name):
    options = {"hits": "hit", "energy_unit": "GeV", "noise": "80MeV,300MeV"}
    found = package.cluster(real(name), write_geometry=tmp_path / "geometry.h5", **options)
    geometry = package.load(tmp_path / "geometry.h5")
    links, ids = geometry["geometry/neighbours"], geometry["geometry/cells"]["id"].astype(int)
    barrel = (ids >> 25) & 7 == 1
    side = np.where(barrel, 2, (ids >> 14) & 1)
    ieta = (ids >> 9) & 127
    u = np.where(barrel, np.where(ids >> 16 & 1, ieta, 1 - ieta), (ids >> 7) & 127)
    v = np.where(barrel, (ids & 511) % 360, ids & 127)
    cell_at = {
        place: cell
        for cell, place in enumerate(zip(side.tolist(), u.tolist(), v.tolist(), strict=True))
    }
    steps = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    true = {
        (cell, cell_at.get((s, a + i, (b + j) % 360)))
        for (s, a, b), cell in cell_at.items()
        for i, j in steps
    }
    assert set(zip(links.event_of_rows().tolist(), links["cell"].tolist(), strict=True)) == {
        p for p in true if p[1] is not None
    }
    assert np.array_equal(geometry["geometry/noise"]["sigma"], np.where(barrel, 80, 300))
    if name.endswith("root"):
        assert (len(links["cell"]), len(found["clusters"]["et"])) == (2 * 51_724, 3_962)


def test_each_cluster_of_eicrecon_lies_within_a_grown_one():
    path = real("reco_2024-09_craterlake_2evt.edm4eic.root")
    found = package.cluster(path, hits="EcalEndcapPRecHits", noise="2MeV", reach=100, split=False)
    tree, name = uproot.open(path)["events"], "EcalEndcapPClusters"
    begins, ends, rows = (
        tree[b].array().tolist()
        for b in (f"{name}.hits_begin", f"{name}.hits_end", f"_{name}_hits.index")
    )
    owners = []
    for event in range(2):
        members = found["members"].event(event)
        owner = dict(zip(members["row"], members["cluster"], strict=True))
        owners += [
            {owner[row] for row in rows[event][a:b]}
            for a, b in zip(begins[event], ends[event], strict=True)
        ]
    assert [len(own) for own in owners] == [1] * 40
