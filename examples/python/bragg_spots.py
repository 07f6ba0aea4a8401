"""What profile fitting gains on weak reflections."""

import numpy as np

import dekko
import dekko.plot

sweep = dekko.simulate_bragg(size=(480, 400), frames=15, resolution=2.8, intensity=300)
result = dekko.integrate(sweep)
rows = result["reflections"]
weak = rows["i_sum"] < 3 * np.sqrt(rows["var_sum"])
gain = np.median(np.sqrt(rows["var_sum"] / rows["var_prf"])[weak])
print(f"fitting makes the errors of {weak.sum()} weak reflections {gain:.1f} times smaller")

dekko.plot.spots(result, sweep, frame=7).savefig("spots.png")
