#pragma once

#include <algorithm>
#include <cmath>

#include "dekko/topo/geometry.hpp"

namespace dekko::topo {

/// For each of these cells, whether it lies in an end-cap and not in a barrel, by the course of
/// their surface in r and z. `pitch` is about the distance between cells. If they fill a volume,
/// all get one answer.
std::vector<bool> lie_in_endcaps(const Vectors<GeometryCells>& all, const std::vector<int>& cells,
                                 double pitch);

inline double radius_of(const Vectors<GeometryCells>& cells, std::int64_t cell) {
  return std::sqrt(double{cells.x[cell]} * cells.x[cell] + double{cells.y[cell]} * cells.y[cell]);
}

/// Of a sample, if they are many.
template <class Value>
double median_over(const std::vector<int>& cells, const Value& value) {
  std::vector<double> sample;
  for (std::size_t i = 0; i < cells.size(); i += cells.size() / 4093 + 1) {
    sample.push_back(value(cells[i]));
  }
  const auto middle = sample.begin() + std::ssize(sample) / 2;
  std::nth_element(sample.begin(), middle, sample.end());
  return *middle;
}

}  // namespace dekko::topo
