"""The hardest cluster of each event, from one Clusterer that keeps its geometry."""

import dekko
import dekko.plot

events = dekko.simulate_topo(events=3, n_phi=64, pile_up=10)
clusterer = dekko.Clusterer(events, time_cut=True)
result = clusterer(events)
for event in range(3):
    clusters = result["clusters"].event(event)
    print(f"event {event}: {clusters['et'][0] / 1000:.1f} GeV at eta {clusters['eta'][0]:.2f}")

dekko.plot.clusters(result, events).savefig("clusters.png")
