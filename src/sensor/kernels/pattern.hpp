/// The fixed pattern and the measured maps, joined into float64 maps that all frames share.
#pragma once

#include "kernel/workspace.hpp"
#include "sensor/kernels/plan.hpp"

namespace dekko::sensor {

/// Of a factor with a mean of 1.
struct FactorSpread {
  double rms;
  double log_rms;  ///< The rms of its logarithm if it is log-normal, and 0 for a clipped normal.
};

struct PatternSpread {
  std::uint32_t seed;
  FactorSpread prnu, dsnu;
  double hot_fraction, hot_multiplier;
  double row_offset, column_offset, pixel_offset;
};

/// The measured maps, and whether any site has a dark signal.
struct PatternInputs {
  Plane response;
  Plane offset;
  bool has_dark;
};

class Pattern {
 public:
  Pattern(kernel::Workspace& workspace, const SensorOptions& options);

  /// How many maps of doubles it needs.
  int maps_for(const PatternInputs& inputs) const {
    const Needs need = needs(inputs);
    return int{need.response} + need.dark + need.offset;
  }
  /// Makes room for the slab, and returns how many of its rows the maps hold at once.
  std::int64_t reserve(const ExecutionSpace& exec, const PatternInputs& inputs, const Shape& slab) {
    return reserve(exec, inputs, slab, slab.rows, 1);
  }
  /// The same for pieces of at least `least_rows`, and of at most `piece`.
  std::int64_t reserve(const ExecutionSpace& exec, const PatternInputs& inputs, const Shape& piece,
                       std::int64_t slab_rows, std::int64_t least_rows);

  /// The offsets of the slab's rows and columns.
  void make_lines(const ExecutionSpace& exec, const Slab& slab) const;

  /// Makes the maps of the plan's piece, and points the plan at them.
  void make_maps(const ExecutionSpace& exec, const PatternInputs& inputs, const Slab& slab,
                 Plan& plan) const;

 private:
  struct Needs {
    bool response, dark, offset;
  };
  Needs needs(const PatternInputs& inputs) const;
  bool has_lines() const { return spread_.row_offset > 0 || spread_.column_offset > 0; }

  PatternSpread spread_;
  std::uint32_t x_, y_;  ///< Pattern coordinates of the region's first site.
  kernel::Buffer<double> lines_;
  kernel::Buffer<double> maps_;
};

}  // namespace dekko::sensor
