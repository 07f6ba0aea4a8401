"""The angular resolution of drift-tube chambers, as the fits state it."""

import numpy as np

import dekko
import dekko.plot

chambers = dekko.simulate_muon(events=10, occupancy=0.1)
result = dekko.segments(chambers)
found = result["segments"]
sigma = np.sqrt(found["cov_11"]) / (1 + found["tan_beta"] ** 2)
print(f"{len(sigma)} segments, median resolution {1000 * np.median(sigma):.2f} mrad")
print(f"{np.count_nonzero(found['ambiguous'])} of them have a rival that fits about as well")

dekko.plot.segments(result, chambers).savefig("segments.png")
