/// How a wave takes slices from the queue of a pass.
#pragma once

#include "bragg/kernels/regions.hpp"

namespace dekko::bragg {

/// Asks for a box of pixels. A frame is larger than the cache, and the rows are far apart.
DEKKO_INLINE void fetch_ahead(const SliceBatch& batch, int place, Box Stencil::*which) {
  const Pixels& pixels = batch.pixels;
  const Box box = batch.stencils[place].*which & pixels.extent;
  if (box.empty()) return;
  const int pitch = pixels.extent.right * pixels.bytes;
  const std::int64_t first = (batch.sites[place].frame * pixels.stride + box.left) * pixels.bytes;
  // A row's last load is a whole block too.
  const int loaded = core::ceil_div(box.width(), +kernel::block_width) * kernel::block_width;
  kernel::prefetch_rows(pixels.data + first + box.top * pitch, pitch, box.height(),
                        loaded * pixels.bytes);
}

/// f(place) for the places that this wave takes from a list of n.
template <class F>
DEKKO_INLINE void for_each_listed(const SliceBatch& batch, Span<const int> list, int n, int* taken,
                                  Box Stencil::*box, int waves, const F& f) {
  kernel::for_each_queued(taken, n, tuning::chunk_of(n, waves), [&](int i) {
    if (const int next = i + tuning::slices_ahead; next < n) fetch_ahead(batch, list[next], box);
    f(list[i]);
  });
}

/// Asks for the records of a slice that this thread, or some wave of a GPU, will soon take.
DEKKO_INLINE void fetch_records_ahead(const SliceBatch& batch, int i) {
  const int later = i + tuning::records_ahead;
  if (kernel::prefetches ? later >= batch.chosen() : batch.is_learning || later >= batch.slices)
    return;
  const auto ask_for = [&](auto records) {
    if (kernel::prefetches) return kernel::prefetch_lines(records + batch.chosen(later), 1);
    kernel::prefetch_bytes(kernel::span_cast<const std::byte>(records + later), sizeof(*records));
  };
  ask_for(batch.sites);
  ask_for(batch.stencils);
  ask_for(batch.summed);
}

/// For the slices of the pass that this wave takes: measure(place, record) is wave code, and if it
/// returns true, conclude(record) follows as scalar code. That waits for several records, so that a
/// GPU's lanes take them side by side, and it seldom burdens the instruction cache.
template <class Record, class Measure, class Conclude>
DEKKO_INLINE void for_each_slice(const SliceBatch& batch, int* taken, Box Stencil::*box, int waves,
                                 const Measure& measure, const Conclude& conclude) {
  struct Waiting {
    FixedArray<Record, tuning::waiting_records> records;
  };
  static_assert(sizeof(Waiting) <= sizeof(int) * tuning::waiting_words);
  kernel::with_local<Waiting>([&](Waiting& waiting) DEKKO_INLINE_LAMBDA {
    const int n = batch.chosen();
    int count = 0;
    const auto conclude_all = [&] {
      kernel::sync_wave();
      kernel::for_each(count, [&](int i) { conclude(waiting.records[i]); });
      count = 0;
    };
    kernel::for_each_queued(
        taken, n, tuning::chunk_of(n, waves),
        [&](int i) {
          fetch_records_ahead(batch, i);
          if (const int next = i + tuning::slices_ahead; next < n)
            fetch_ahead(batch, batch.chosen(next), box);
          count += measure(batch.chosen(i), waiting.records[count]) ? 1 : 0;
          if (count == tuning::waiting_records) conclude_all();
        },
        2 * waves);
    conclude_all();
  });
}

}  // namespace dekko::bragg
