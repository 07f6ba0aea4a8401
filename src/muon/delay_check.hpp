#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dekko/core/table.hpp"
#include "dekko/muon/columns.hpp"
#include "dekko/muon/options.hpp"

namespace dekko::muon {

/// Tells whether segments are being lost or biased for want of `fit_t0`, by finding those of a
/// job's first buckets with and without that option.
class DelayCheck {
 public:
  /// How many of a job's buckets are looked at.
  static constexpr std::int64_t sample_size = 200;

  struct Counts {
    std::int64_t buckets = 0;  ///< With a segment.
    std::int64_t delayed = 0;  ///< Those whose muon fits at a delay that is clearly not 0.

    Counts& operator+=(const Counts& other);
    /// One if the delayed buckets are many, or none.
    std::vector<std::string> warnings() const;
  };

  /// With `fit_t0` among the options, it looks at nothing.
  explicit DelayCheck(const SegmentOptions& options);

  /// Takes a batch that a SegmentFinder has accepted, and counts the buckets that it adds to the
  /// sample. It allocates and fences until the sample is full.
  Counts run(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
             const TableView<Buckets>& buckets);

 private:
  SegmentOptions timed_;
  std::int64_t left_;
};

}  // namespace dekko::muon
