/// Turns predictions into slices, gives each its shell, and orders them by place.
#pragma once

#include "bragg/kernels/targets.hpp"
#include "kernel/scan.hpp"

namespace dekko::bragg {

/// The frames of one call: whole blocks of `blocks`.
struct FrameWindow {
  Blocks blocks;
  int first_frame, frames;
  int first_block, n_blocks;
};

/// The least and the greatest 1/d of a block, as bits that both rise to their value.
struct BlockRange {
  DEKKO_INLINE double low() const { return core::bit_cast<double>(-negated_low); }
  DEKKO_INLINE double width() const { return core::bit_cast<double>(high) - low(); }

  std::int64_t negated_low, high;
};

class SliceLayout {
 public:
  explicit SliceLayout(kernel::Workspace& workspace);

  /// Most slices in a band, which bounds the search for neighbours.
  static int crowd_limit(int columns) { return columns + 1024; }

  void reserve(const ExecutionSpace& exec, const FrameWindow& window, int bands, std::int64_t rows,
               std::int64_t slices);

  /// Checks the targets and returns the number of slices. Fences `exec`.
  int count(const ExecutionSpace& exec, const TargetSpans& targets, const FrameWindow& window,
            Span<MeasureStatus> status);

  /// Sets the batch's sites and bands, and writes where each prediction's slices start.
  void place(const ExecutionSpace& exec, const TargetSpans& targets, const FrameWindow& window,
             SliceBatch& batch, Span<std::int64_t> offsets);

  Span<const BlockRange> ranges() const { return ranges_.span(); }
  /// Each block's rank among those with slices, or -1.
  Span<const int> block_ranks() const { return block_ranks_.span(); }

 private:
  kernel::Scanner scanner_;
  kernel::Buffer<int> first_slices_, band_starts_, block_ranks_;
  kernel::Buffer<BlockRange> ranges_;
  kernel::Buffer<Site> sites_;
};

}  // namespace dekko::bragg
