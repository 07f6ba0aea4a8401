/// The values of a Bragg detector as a table of one row, which a reader gives and a user may.
#pragma once

#include "arrays.hpp"

namespace dekko::python {

// clang-format off
#define DEKKO_DETECTOR_COLUMNS(COLUMN) \
  COLUMN(double, gain, optional, "counts/photon", "By default 1") \
  COLUMN(std::int64_t, min_valid, optional, "counts", "By default 0") \
  COLUMN(std::int64_t, max_valid, optional, "counts", "By default no limit") \
  COLUMN(std::int32_t, first_frame, optional, "", "The number of the first image; by default 0") \
  COLUMN(std::int32_t, blocks, optional, "", "Into how many the images are cut; by default 1")
// clang-format on
DEKKO_DECLARE_COLUMNS(DetectorRow, "detector", one_per_event, DEKKO_DETECTOR_COLUMNS);

}  // namespace dekko::python
