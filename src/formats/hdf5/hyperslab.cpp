#include "formats/hdf5/hyperslab.hpp"

#include "core/text.hpp"

namespace dekko::io {
namespace {

constexpr std::int64_t most_elements = std::int64_t{1} << 60;
constexpr std::int64_t most_irregular_runs = 1 << 22;

std::int64_t bounded(hsize_t n) {
  if (n == H5S_UNLIMITED) return Blocks::unlimited;
  if (n > most_elements) core::refuse("has an impossible selection");
  return static_cast<std::int64_t>(n);
}

}  // namespace

std::int64_t volume_of(const Extents& extents) {
  std::int64_t volume = 1, bound = 1;
  for (const std::int64_t length : extents) {
    if (length < 0 || length > most_elements / bound) core::refuse("has an impossible length");
    bound *= std::max<std::int64_t>(length, 1);
    volume *= length;
  }
  return volume;
}

Extents coordinates_of(std::int64_t index, const Extents& extents) {
  Extents at(extents.size());
  for (std::size_t axis = at.size(); axis-- > 1; index /= extents[axis])
    at[axis] = index % extents[axis];
  if (!at.empty()) at[0] = index;
  return at;
}

std::int64_t Blocks::below(std::int64_t end) const {
  if (end <= start) return 0;
  const std::int64_t whole = (end - start) / stride;
  return whole >= count ? size() : whole * block + std::min((end - start) % stride, block);
}

void Blocks::limit_to(std::int64_t n) {
  if (block == unlimited) stride = block = std::max<std::int64_t>(n, 1);
  count = (n + block - 1) / block;
}

Hyperslab Hyperslab::of(hid_t space) {
  const H5S_sel_type kind = H5Sget_select_type(space);
  if (kind == H5S_SEL_ALL) return {};
  const int rank = H5Sget_simple_extent_ndims(space);
  if (kind != H5S_SEL_HYPERSLABS || rank < 1) core::refuse("has a selection that is no hyperslab");
  std::array<hsize_t, H5S_MAX_RANK> start{}, stride{}, count{}, block{};
  Hyperslab slab;
  if (H5Sis_regular_hyperslab(space) > 0) {
    H5Sget_regular_hyperslab(space, start.data(), stride.data(), count.data(), block.data());
    std::vector<Blocks>& axes = slab.boxes.emplace_back();
    for (int i = 0; i < rank; ++i) {
      Blocks axis{bounded(start[i]), bounded(stride[i]), bounded(count[i]), bounded(block[i])};
      if (axis.count == 1) axis.stride = axis.block;
      if (axis.block < 1 || axis.stride < axis.block) core::refuse("has an impossible selection");
      axes.push_back(axis);
    }
    return slab;
  }
  const hssize_t boxes = H5Sget_select_hyper_nblocks(space);
  if (boxes < 1 || boxes > most_irregular_runs)
    core::refuse("has a selection of ", boxes, " blocks");
  std::vector<hsize_t> corners(2 * boxes * rank);
  H5Sget_select_hyper_blocklist(space, 0, boxes, corners.data());
  for (auto low = corners.begin(); low != corners.end(); low += 2 * std::ptrdiff_t{rank}) {
    std::vector<Blocks>& axes = slab.boxes.emplace_back();
    for (int i = 0; i < rank; ++i) {
      const std::int64_t length = std::max<std::int64_t>(bounded(low[rank + i] - low[i] + 1), 1);
      axes.push_back({bounded(low[i]), length, 1, length});
    }
  }
  return slab;
}

int Hyperslab::unlimited_axis() const {
  for (int axis = 0; boxes.size() == 1 && axis < std::ssize(boxes[0]); ++axis) {
    if (boxes[0][axis].is_unlimited()) return axis;
  }
  return -1;
}

Selection::Selection(const Hyperslab& slab, const Extents& extents) {
  if (slab.is_all()) {
    const std::int64_t all = volume_of(extents), block = std::max<std::int64_t>(all, 1);
    set_regular({{0, block, all / block, block}}, {all});
    return;
  }
  if (slab.boxes.size() == 1) {
    set_regular(slab.boxes[0], extents);
    return;
  }
  for (const std::vector<Blocks>& box : slab.boxes) {
    const Selection one({{box}}, extents);
    one.among_ranks(0, one.size(), [&](Run run) {
      runs_.push_back(run);
      if (std::ssize(runs_) > most_irregular_runs)
        core::refuse("has an irregular selection of over 2^22 rows");
    });
  }
  std::ranges::sort(runs_, {}, &Run::index);
  for (Run& run : runs_) {
    if (run.index < end_) core::refuse("has an impossible selection");
    run.target = std::exchange(size_, size_ + run.length);
    end_ = run.index + run.length;
  }
  first_ = runs_.empty() ? 0 : runs_[0].index;
}

void Selection::set_regular(std::vector<Blocks> axes, Extents extents) {
  if (axes.size() != extents.size())
    core::refuse("has ", extents.size(), " dimensions, but its selection has ", axes.size());
  for (const Blocks& axis : axes) {
    if (axis.count == 0) return;
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Blocks& axis = axes[i];
    if (axis.is_unlimited()) core::refuse("has an impossible selection");
    volume_of({axis.count, axis.stride});
    const std::int64_t end = axis.nth(axis.size() - 1) + 1;
    if (i == 0) extents[0] = std::max(extents[0], end);
    if (end > extents[i])
      core::refuse("has the length ", extents[i], " on axis ", i, ", but its selection needs ",
                   end);
    if (axis.stride == axis.block) axis = {axis.start, axis.size(), 1, axis.size()};
  }
  volume_of(extents);
  while (axes.size() > 1 && axes.back().block == extents.back()) {
    const std::int64_t n = extents.back();
    axes.pop_back();
    extents.pop_back();
    const Blocks axis = axes.back();
    axes.back() = {axis.start * n, axis.stride * n, axis.count, axis.block * n};
    extents.back() *= n;
  }
  size_ = 1;
  for (const Blocks& axis : axes) size_ *= axis.size();
  axes_ = std::move(axes);
  extents_ = std::move(extents);
  among_ranks(0, 1, [&](Run run) { first_ = run.index; });
  among_ranks(size_ - 1, size_, [&](Run run) { end_ = run.index + 1; });
}

/// That of the first selected element at `index` or after it.
std::int64_t Selection::rank_from(std::int64_t index) const {
  if (index <= first_) return 0;
  if (index >= end_) return size_;
  if (!runs_.empty()) {
    const Run run = std::ranges::upper_bound(runs_, index, {}, &Run::index)[-1];
    return run.target + std::min(index - run.index, run.length);
  }
  std::int64_t rank = 0, inner = 1;
  for (std::size_t i = axes_.size(); i-- > 0; index /= extents_[i]) {
    const std::int64_t at = index % extents_[i], before = axes_[i].below(at);
    rank = before * inner + (axes_[i].below(at + 1) > before ? rank : 0);
    inner *= axes_[i].size();
  }
  return rank;
}

void Selection::among_indices(std::int64_t first, std::int64_t end, const Visit& visit) const {
  among_ranks(rank_from(first), rank_from(end), visit);
}

void Selection::among_ranks(std::int64_t first, std::int64_t end, const Visit& visit) const {
  for (std::int64_t rank = first; rank < std::min(end, size_);) {
    Run run{0, 0, rank};
    if (runs_.empty()) {
      std::int64_t rest = rank, step = 1;
      for (std::size_t i = axes_.size(); i-- > 0; rest /= axes_[i].size()) {
        run.index += axes_[i].nth(rest % axes_[i].size()) * step;
        step *= extents_[i];
      }
      run.length = axes_.back().block - rank % axes_.back().block;
    } else {
      const Run whole = std::ranges::upper_bound(runs_, rank, {}, &Run::target)[-1];
      run = {whole.index + rank - whole.target, whole.length - (rank - whole.target), rank};
    }
    run.length = std::min(run.length, end - rank);
    visit(run);
    rank += run.length;
  }
}

}  // namespace dekko::io
