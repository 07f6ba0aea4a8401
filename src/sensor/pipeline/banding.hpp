/// Cutting a stack into the items of the batch loop.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "core/text.hpp"
#include "dekko/run/pipeline.hpp"

namespace dekko::sensor {

/// An item is a frame if one fits the memory, and otherwise a band of a frame's rows.
class Banding {
 public:
  /// A row takes `each_frame` bytes in every frame of a batch, and `shared` bytes once. A band
  /// reads up to `margin` further rows.
  Banding(const Shape& shape, std::int64_t each_frame, std::int64_t shared, std::int64_t max_memory,
          std::int64_t margin = 0)
      : shape_(shape), max_memory_(max_memory) {
    // The rest is for the program, the workspace and the libraries' buffers.
    const std::int64_t budget = max_memory / 8 * 5;
    const std::int64_t room = budget / (each_frame + shared);
    const std::int64_t most_rows = room - margin;
    if (most_rows < 1) {
      throw MemoryLimitError(
          core::concat("a row of ", shape.columns, " sites needs ",
                       core::mebibytes((each_frame + shared) * (1 + margin) / 5 * 8)));
    }
    bands_ = (shape.rows + most_rows - 1) / most_rows;
    band_rows_ = (shape.rows + bands_ - 1) / bands_;
    bands_ = (shape.rows + band_rows_ - 1) / band_rows_;
    if (bands_ > 1) return;
    // A frame's row of tallies, on the device and in two batches.
    constexpr std::int64_t tally_bytes = 160;
    most_frames_ = std::max<std::int64_t>((budget - shared * (shape.rows + margin)) /
                                              (each_frame * (shape.rows + margin) + tally_bytes),
                                          1);
  }

  std::int64_t bands() const { return bands_; }
  run::Plan plan(run::ItemRange frames) const {
    return {{frames.first * bands_, frames.count * bands_}, bands_ > 1 ? "band" : "frame"};
  }
  /// An item's share of max-memory. A band has all of it, and so is a batch of its own.
  std::int64_t item_bytes() const { return std::max<std::int64_t>(max_memory_ / most_frames_, 1); }

  Slab slab(run::ItemRange items) const {
    const std::int64_t first_row = items.first % bands_ * band_rows_;
    return {items.first / bands_,
            first_row,
            {items.count, std::min(band_rows_, shape_.rows - first_row), shape_.columns}};
  }

 private:
  Shape shape_;
  std::int64_t max_memory_;
  std::int64_t bands_ = 1;
  std::int64_t band_rows_ = 1;
  std::int64_t most_frames_ = 1;
};

}  // namespace dekko::sensor
