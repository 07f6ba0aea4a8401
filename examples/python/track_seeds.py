"""How the cut on pT trades seeds for efficiency."""

import dekko
import dekko.plot

events = dekko.simulate_seeding(pile_up=30, events=2)
for min_pt in (2.0, 1.0, 0.5):
    result = dekko.seed(events, min_pt=min_pt)
    quality = result["quality"]
    efficiency = quality["n_found"].sum() / quality["n_particles"].sum()
    print(f"min_pt {min_pt} GeV: {len(result['seeds']['pt'])} seeds, efficiency {efficiency:.1%}")

dekko.plot.seeds(result, events).savefig("seeds.png")
