#include "sensor/mosaic_series.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace dekko::sensor {

MosaicSeries::MosaicSeries(const HostTable<Exposures>& exposures, const Shape& shape,
                           Pair<int> cell) {
  for (int row = 0; row < cell[1]; ++row) {
    for (int column = 0; column < cell[0]; ++column) {
      const Shape part = phases_.emplace_back(Phase{column, row, cell[0], cell[1]}).part_of(shape);
      series_.emplace_back(exposures, part.rows, part.columns);
    }
  }
}

HostTable<Phases> MosaicSeries::phase_table() const {
  HostTable<Phases> table;
  for (const Phase& phase : phases_) {
    table.offsets.push_back(table.rows() + 1);
    table.column.push_back(phase.column);
    table.row.push_back(phase.row);
  }
  return table;
}

std::vector<float> MosaicSeries::add(std::size_t group, const Slab& band,
                                     std::span<const FrameSums> sums) {
  const Shape& shape = band.shape;
  std::vector<float> means(groups()[group].spatial ? shape.sites() : 0);
  for (std::size_t i = 0; i < phases_.size(); ++i) {
    series_[i].add(group, sums[i]);
    if (means.empty()) continue;
    const Phase phase = phases_[i].from_row(band.first_row);
    auto sum = sums[i].sites.begin();
    for (std::int64_t row = phase.row; row < shape.rows; row += phase.height) {
      for (std::int64_t column = phase.column; column < shape.columns; column += phase.width) {
        means[row * shape.columns + column] =
            static_cast<float>(*sum++ / static_cast<double>(shape.frames));
      }
    }
  }
  return means;
}

Characterisation MosaicSeries::characterise() const {
  Characterisation all;
  for (int i = 0; i < std::ssize(series_); ++i) {
    Characterisation own = series_[i].characterise();
    std::ranges::fill(own.curve.phase, i);
    std::ranges::fill(own.darks.phase, i);
    all.curve.append(own.curve);
    all.darks.append(own.darks);
    all.results.append(own.results);
    const std::string prefix = series_.size() > 1 ? core::concat("phase ", i, ": ") : "";
    for (const std::string& warning : own.warnings) all.warnings.push_back(prefix + warning);
    for (const std::string& note : own.notes) all.notes.push_back(prefix + note);
  }
  return all;
}

}  // namespace dekko::sensor
