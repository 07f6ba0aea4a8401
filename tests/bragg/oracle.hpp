/// The method of docs/bragg.md, pixel by pixel, in float64 and with the standard library's
/// functions.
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

struct Outcome {
  HostTable<Intensities> intensities;
  HostTable<Profiles> profiles;
  std::vector<double> sigma_m;
};

Outcome integrate_plainly(const Scene& scene);

}  // namespace dekko::bragg::test
