#pragma once

#include <cstdint>

#include "dekko/core/table.hpp"
#include "dekko/sensor/emva.hpp"

namespace dekko::sensor {

/// Sums frames for an EmvaSeries. Its memory only grows. Destroy it before Kokkos is finalized.
class FrameSummer {
 public:
  /// `codes` holds one band of all the frames of a group. Fences `exec`. Throws InputError for a
  /// shape that is not theirs, or has over `max_group_frames` frames or 2^30 sites. Only the sites
  /// of `phase` are summed, of which there may be none.
  void run(const ExecutionSpace& exec, const View<const std::uint16_t>& codes, const Shape& shape,
           FrameSums& sums, const Phase& phase = {});

 private:
  View<std::uint32_t> sites_;
  View<RowSums> rows_;
  View<std::uint64_t> columns_;
};

}  // namespace dekko::sensor
