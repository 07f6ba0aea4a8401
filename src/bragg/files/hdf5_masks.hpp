#pragma once

#include "dekko/io/bragg_frames.hpp"
#include "formats/hdf5/dataset_reader.hpp"

namespace dekko::io {

/// Marks the pixels in which the dataset has one of `bad_bits`, or a float that is not 0. A mask of
/// [frame, row, column] needs `of_frame`. Needs the Hdf5Lock.
void add_mask(Datasets& datasets, const ObjectPlace& place, std::uint64_t bad_bits,
              bragg::Detector& detector, std::optional<int> of_frame = {});

}  // namespace dekko::io
