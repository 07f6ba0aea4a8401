/// The method of docs/bragg-method.md for a Gaussian profile of known widths over a flat
/// background, pixel by pixel, in float64 and with the standard library's functions. What is
/// learned, and what is not flat, is tested against simulated truth.
#pragma once

#include "dekko/bragg/columns.hpp"
#include "dekko/bragg/frames.hpp"
#include "dekko/bragg/options.hpp"

namespace dekko::bragg::test {

struct Scene {
  IntegrateOptions options;
  Detector detector;  ///< Its valid range lies within the type's.
  Blocks blocks;
  std::vector<std::int64_t> pixels;  ///< Of all the blocks' frames.
  HostTable<Predictions> predictions;
  HostTable<Setups> setups;
};

struct PlainSlice {
  int flags = 0, n_signal = 0, n_background = 0;
  double background = 0, mass = 0, rescale = 0, i_sum = 0, blank_var_sum = 0;
  double i_prf = 0, var_prf = 0, blank_var_prf = 0, moment_x = 0, products = 0;
  bool is_joint = false;
};

/// In the order of the table of slices. `profiles` gives the widths and the dispersion.
std::vector<PlainSlice> measure_plainly(const Scene& scene, const HostTable<Profiles>& profiles);

/// The columns up to `var_prf`, and the flags without `displaced`.
HostTable<Intensities> join_plainly(const Scene& scene, const HostTable<Slices>& slices,
                                    const std::vector<double>& sigma_m);

}  // namespace dekko::bragg::test
