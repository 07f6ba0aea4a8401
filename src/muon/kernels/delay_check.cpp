#include "muon/delay_check.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "dekko/muon/segment_finder.hpp"

namespace dekko::muon {
namespace {

/// In a busier bucket, a free delay would only help noise to line up.
constexpr std::int64_t most_points = 48;
constexpr int points_for_each_layer = 4;
constexpr std::int64_t trial_memory = std::int64_t{32} << 20;

template <class T>
std::vector<T> on_host(const ExecutionSpace& exec, const View<const T>& column, std::int64_t size) {
  std::vector<T> values;
  detail::copy_out(exec, values,
                   Kokkos::subview(column, std::pair<std::size_t, std::size_t>(0, size)));
  exec.fence();
  return values;
}

/// The first buckets of a batch as one event, whose points are a range of the batch's.
struct Sample {
  Sample(const ExecutionSpace& exec, const TableView<SpacePoints>& all_points,
         const TableView<Buckets>& all_buckets, std::int64_t size)
      : points(all_points) {
    const std::int64_t edges = all_buckets.events() + 1;
    const auto first_point = on_host(exec, all_points.offsets, edges);
    const auto first_bucket = on_host(exec, all_buckets.offsets, edges);
    buckets.start = on_host(exec, all_buckets.start, size);
    buckets.end = on_host(exec, all_buckets.end, size);
    buckets.offsets = {0, size};
    for (std::int64_t i = 0, event = 0; i < size; ++i) {
      while (i >= first_bucket[event + 1]) ++event;
      if (buckets.end[i] - buckets.start[i] > most_points) buckets.end[i] = buckets.start[i];
      buckets.start[i] += first_point[event];
      buckets.end[i] += first_point[event];
    }
    const std::int64_t begin = std::ranges::min(buckets.start);
    const std::int64_t end =
        std::min(std::ranges::max(buckets.end), begin + 2 * most_points * size);
    for (std::int64_t i = 0; i < size; ++i) {
      const bool inside = buckets.end[i] <= end;
      buckets.start[i] = inside ? buckets.start[i] - begin : 0;
      buckets.end[i] = inside ? buckets.end[i] - begin : 0;
    }
    points.each_column(
        [&](const ColumnInfo& info, auto& column) {
          const bool unread = info.name == "geometry_id" || info.name.starts_with("normal");
          if (unread) column = {};
          if (column.size() == 0) return;
          column = Kokkos::subview(column, std::pair<std::size_t, std::size_t>(begin, end));
        },
        points);
    View<std::int64_t> storage;
    const View<std::int64_t> offsets =
        detail::front_of(exec, storage, 2, "dekko::segments::sample_offsets");
    const std::vector<std::int64_t> whole{0, end - begin};
    detail::copy_in(exec, offsets, whole);
    exec.fence();
    points.offsets = offsets;
  }

  HostTable<Segments> find(const ExecutionSpace& exec, const SegmentOptions& options) const {
    Table<Buckets> on_device;
    on_device.upload(exec, buckets);
    exec.fence();
    Table<Segments> segments;
    Table<SegmentHits> hits;
    SegmentFinder finder(options, trial_memory);
    finder.run(exec, points, on_device, segments, hits);
    return segments.download(exec);
  }

  TableView<SpacePoints> points;
  HostTable<Buckets> buckets;
};

/// Buckets in which neither search finds a segment say nothing, and are left out.
DelayCheck::Counts count_delayed(const Sample& sample, const HostTable<Segments>& prompt,
                                 const HostTable<Segments>& timed, double pull_cut) {
  std::vector<int> longest(sample.buckets.rows());
  for (std::int64_t row = 0; row < prompt.rows(); ++row) {
    longest[prompt.bucket[row]] = std::max(longest[prompt.bucket[row]], prompt.n_layers[row]);
  }
  std::vector<bool> delayed(longest.size());
  for (std::int64_t row = 0; row < timed.rows(); ++row) {
    const int bucket = timed.bucket[row], layers = timed.n_layers[row];
    const std::int64_t points = sample.buckets.end[bucket] - sample.buckets.start[bucket];
    if (layers >= longest[bucket] && points <= points_for_each_layer * layers &&
        timed.t0[row] * timed.t0[row] > pull_cut * pull_cut * timed.cov_44[row]) {
      delayed[bucket] = true;
    }
  }
  DelayCheck::Counts counts;
  for (std::size_t bucket = 0; bucket < longest.size(); ++bucket) {
    counts += {delayed[bucket] || longest[bucket] > 0 ? 1 : 0, delayed[bucket] ? 1 : 0};
  }
  return counts;
}

}  // namespace

DelayCheck::Counts& DelayCheck::Counts::operator+=(const Counts& other) {
  buckets += other.buckets;
  delayed += other.delayed;
  return *this;
}

std::vector<std::string> DelayCheck::Counts::warnings() const {
  if (delayed < 5 || 10 * delayed < buckets) return {};
  return {core::concat("in ", delayed, " of ", buckets,
                       " buckets tried, the muon is early or late, so segments are lost or biased; "
                       "set fit-t0")};
}

DelayCheck::DelayCheck(const SegmentOptions& options)
    : timed_(options), left_(options.fit_t0 ? 0 : sample_size) {
  timed_.fit_t0 = true;
}

DelayCheck::Counts DelayCheck::run(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                                   const TableView<Buckets>& buckets) {
  const std::int64_t size = std::min<std::int64_t>(buckets.start.size(), left_);
  left_ -= size;
  if (size == 0) return {};
  SegmentOptions prompt = timed_;
  prompt.fit_t0 = false;
  const Sample sample(exec, points, buckets, size);
  // The job itself is sound even if its times lack errors, or its t0-step is too fine for a trial.
  try {
    return count_delayed(sample, sample.find(exec, prompt), sample.find(exec, timed_),
                         timed_.pull_cut);
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace dekko::muon
