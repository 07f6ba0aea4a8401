#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "dekko/muon/options.hpp"
#include "dekko/muon/space_point.hpp"

namespace dekko::test {

struct OracleSegment {
  std::array<double, 5> parameters;
  std::array<std::array<double, 5>, 5> covariance;
  double chi2;
  int ndf, layers, fitted;
  std::vector<int> rows;  ///< In the bucket, rising.
  std::vector<int> sides;
};

struct OracleResult {
  std::vector<OracleSegment> segments;
  int failed_fits = 0;
};

/// The method of docs/muon-method.md as it is written: every candidate against every hit in every
/// round, with numerical derivatives and the library's trigonometry.
OracleResult find_plainly(const std::vector<muon::SpacePoint>& bucket,
                          const muon::SegmentOptions& options);

}  // namespace dekko::test
