"""A camera takes flat fields, and EMVA 1288 recovers its gain and noise."""

import dekko
import dekko.plot

series = dekko.simulate_sensor(scene="emva", size=(96, 64), steps=30, peak=12000)
frames = dekko.sensor(series, seed=1, full_well=10000, read_noise=4, gain=0.5, black_level=200)
camera = dekko.characterise(series | frames)
emva = camera["emva"]
print(f"gain {1 / emva['system_gain'][0]:.3f} e-/DN, dark noise {emva['dark_noise'][0]:.2f} e-")

dekko.plot.transfer_curve(camera).savefig("transfer.png")
