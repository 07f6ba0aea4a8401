#pragma once

#include <functional>
#include <vector>

#include "core/host_threads.hpp"

namespace dekko::io {

/// How many threads one read of HDF5 may use, in the whole process. At first it is one.
void set_reading_threads(int threads);
int reading_threads();
/// Of those, for a call on this thread: one while it holds HDF5's lock.
int usable_threads();
/// read(i) for each i < n, side by side, each with a share of the threads.
void share_reading_threads(int n, const std::function<void(int)>& read);

/// The lowest row below n for which is_bad(row) holds, or else n. The reading threads share the
/// search, since one would take longer over it than all take to read the rows.
template <class IsBad>
std::int64_t first_bad_row(std::int64_t n, const IsBad& is_bad) {
  constexpr std::int64_t block = 1 << 14;
  std::vector<int> faults((n + block - 1) / block);
  core::on_threads(std::ssize(faults), usable_threads(), [&](std::int64_t i) {
    // A count, unlike a search, runs in vector registers.
    int count = 0;
    const std::int64_t end = std::min(n, (i + 1) * block);
    for (std::int64_t row = i * block; row < end; ++row) count += is_bad(row) ? 1 : 0;
    faults[i] = count;
  });
  std::int64_t row = block * (std::ranges::find_if(faults, std::identity()) - faults.begin());
  while (row < n && !is_bad(row)) ++row;
  return std::min(row, n);
}

}  // namespace dekko::io
