#include "bragg/sweep_rows.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/host_threads.hpp"
#include "core/text.hpp"

namespace dekko::bragg {

SweepRows::SweepRows(HostTable<Predictions> predictions, const Blocks& blocks)
    : all_(std::move(predictions)), blocks_(blocks) {
  check_blocks(blocks);
  if (all_.offsets.empty() || all_.offsets[0] != 0 || !std::ranges::is_sorted(all_.offsets)) {
    core::refuse("predictions: offsets must rise from 0");
  }
  all_.each_column(
      [&](const ColumnInfo& info, const auto& column) {
        const bool may_lack = column.empty() && !info.name.starts_with("frame_");
        if (std::ssize(column) == all_.rows() || may_lack) return;
        core::refuse("predictions: ", info.name, " has ", column.size(), " rows, not ",
                     all_.rows());
      },
      all_);
  for (std::int64_t row = 0; row < all_.rows(); ++row) {
    const int begin = all_.frame_begin[row], end = all_.frame_end[row];
    if (begin < blocks.first_frame || begin >= end || end > blocks.start(blocks.count)) {
      core::refuse("predictions, row ", row, ": its frames ", begin, " up to ", end,
                   " are not among the ", blocks.frames, " from ", blocks.first_frame, " on");
    }
    slices_ += end - begin;
  }
  check_slices(slices_);
  block_rows_.resize(blocks.count);
  for (int row = 0; row < all_.rows(); ++row) {
    const int last = blocks.holding(all_.frame_end[row] - 1);
    for (int block = blocks.holding(all_.frame_begin[row]); block <= last; ++block) {
      block_rows_[block].push_back(row);
    }
  }
}

void SweepRows::check_slices(std::int64_t slices) {
  constexpr std::int64_t most = 500'000'000;
  if (slices <= most) return;
  core::refuse("the sweep has more than ", most,
               " slices, which is the limit; check sigma-m, or raise d-min");
}

std::vector<int> SweepRows::rows_on(int first_frame, int frames) const {
  std::vector<int> rows;
  const int end = blocks_.holding(first_frame + frames - 1) + 1;
  for (int block = blocks_.holding(first_frame); block < end; ++block) {
    rows.insert(rows.end(), block_rows_[block].begin(), block_rows_[block].end());
  }
  if (!std::ranges::is_sorted(rows)) std::ranges::sort(rows);
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

HostTable<Predictions> SweepRows::on_frames(int first_frame, int frames) const {
  const std::vector<int> rows = rows_on(first_frame, frames);
  HostTable<Predictions> some;
  some.offsets = all_.offsets;
  for (std::int64_t& offset : some.offsets) {
    offset = std::ranges::lower_bound(rows, offset) - rows.begin();
  }
  some.each_column(
      [&](const ColumnInfo&, auto& to, const auto& from) {
        if (from.empty()) return;
        to.reserve(rows.size());
        for (const int row : rows) to.push_back(from[row]);
      },
      some, all_);
  return some;
}

void SweepRows::keep(int first_frame, int frames, const Arrays& part, int threads) {
  if (kept_.events() < all_.rows()) {
    kept_.offsets.reserve(all_.rows() + 1);
    for (std::int64_t row = 0; row < all_.rows(); ++row) {
      kept_.offsets.push_back(kept_.rows() + all_.frame_end[row] - all_.frame_begin[row]);
    }
    kept_.each_column(
        [&]<class T>(const ColumnInfo&, Staged<T>& column) { column = Staged<T>(kept_.rows()); },
        kept_);
  }
  const std::vector<int> rows = rows_on(first_frame, frames);
  if (rows.empty()) return;
  const auto offsets = part.at("slices/offsets").span<std::int64_t>();
  const Staged<int> places(offsets.back());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::iota(&places[offsets[i]], places.data() + offsets[i + 1],
              kept_.offsets[rows[i]] + std::max(first_frame - all_.frame_begin[rows[i]], 0));
  }
  std::vector<std::function<void()>> copies;
  kept_.each_column(
      [&]<class T>(const ColumnInfo& info, Staged<T>& to) {
        copies.emplace_back(
            [&to, &places, from = part.at(core::concat("slices/", info.name)).template span<T>()] {
              for (std::size_t i = 0; i < from.size(); ++i) to[places[i]] = from[i];
            });
      },
      kept_);
  core::on_threads(std::ssize(copies), threads, [&](std::int64_t i) { copies[i](); });
}

StagedTable<Slices> SweepRows::take_slices() { return std::exchange(kept_, {}); }

}  // namespace dekko::bragg
