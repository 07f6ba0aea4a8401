/// From slices to reflections: the fit of the rocking curve's width, then the weighted sums.
#pragma once

#include "bragg/kernels/targets.hpp"

namespace dekko::bragg {

class Combiner {
 public:
  Combiner(kernel::Workspace& workspace, const Rules& rules, bool fit_rocking);

  void reserve(const ExecutionSpace& exec, std::int64_t experiments, std::int64_t slices);

  /// Fences `exec`.
  void run(const ExecutionSpace& exec, const TargetSpans& targets, const TableView<Slices>& slices,
           Span<MeasureStatus> status, Table<Intensities>& intensities, Table<Rocking>& rocking);

 private:
  Rules rules_;
  bool fit_rocking_;
  kernel::Buffer<std::int64_t> scores_;
  kernel::Buffer<double> fractions_;
};

}  // namespace dekko::bragg
