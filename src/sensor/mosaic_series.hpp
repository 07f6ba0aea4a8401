#pragma once

#include <deque>
#include <span>

#include "dekko/core/option.hpp"
#include "dekko/sensor/emva.hpp"

namespace dekko::sensor {

/// An EMVA 1288 series for each phase of a colour mosaic. A grey sensor has one phase.
class MosaicSeries {
 public:
  /// `cell` is the width and the height of the mosaic's cell.
  MosaicSeries(const HostTable<Exposures>& exposures, const Shape& shape, Pair<int> cell);

  const std::vector<ExposureGroup>& groups() const { return series_[0].groups(); }
  /// Row by row through the cell.
  const std::vector<Phase>& phases() const { return phases_; }
  HostTable<Phases> phase_table() const;

  /// Takes the sums of each phase in a band of a group. Of a spatial group it returns the band's
  /// mean image.
  std::vector<float> add(std::size_t group, const Slab& band, std::span<const FrameSums> sums);

  /// With the rows of one phase after another.
  Characterisation characterise() const;

 private:
  std::vector<Phase> phases_;
  std::deque<EmvaSeries> series_;
};

}  // namespace dekko::sensor
