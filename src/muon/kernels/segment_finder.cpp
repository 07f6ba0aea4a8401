#include "dekko/muon/segment_finder.hpp"

#include <functional>

#include "kernel/kokkos_compat.hpp"
#include "kernel/scan.hpp"
#include "muon/kernels/chamber_frame.hpp"
#include "muon/kernels/layers.hpp"
#include "muon/kernels/prepare.hpp"
#include "muon/kernels/review.hpp"
#include "muon/kernels/round_steps.hpp"
#include "muon/kernels/rows.hpp"
#include "muon/kernels/tangents.hpp"

namespace dekko::muon {
namespace {

/// The first size of the pool, for each slot and hypothesis. A batch that needs more searches
/// again.
constexpr int expected_tangents = 2;
constexpr std::int64_t max_tangents = std::int64_t{1} << 30;

/// Throws for a row of a table, naming its event and its place in that.
[[noreturn]] void refuse_row(const ExecutionSpace& exec, std::string_view group,
                             const View<const std::int64_t>& offsets, int row,
                             const std::function<std::optional<Complaint>(int)>& check) {
  std::vector<std::int64_t> edges;
  detail::copy_out(exec, edges, offsets);
  exec.fence();
  const int event =
      kernel::event_of(kernel::span_of(edges), static_cast<int>(edges.size()) - 1, row);
  const Complaint complaint = check(event).value();
  throw EventError(
      core::concat(group, ": "), event,
      core::concat(", row ", row - edges[event], ", ", complaint.column, ": ", complaint.cause));
}

void refuse_faults(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                   const TableView<Buckets>& buckets, const Cuts& cuts, const Status& found) {
  if (found.first_bad_point_offset != INT_MAX) {
    kernel::refuse_offsets(points.group, found.first_bad_point_offset, points.muon_id.size());
  }
  if (found.first_bad_bucket_offset != INT_MAX) {
    kernel::refuse_offsets(buckets.group, found.first_bad_bucket_offset, buckets.start.size());
  }
  const auto at = [&](const auto& column, int row) {
    return kernel::read_back(exec, kernel::span_of(column) + row);
  };
  if (const int row = found.first_bad_bucket; row != INT_MAX) {
    refuse_row(exec, buckets.group, buckets.offsets, row, [&](int event) {
      return check_bucket(at(buckets.start, row), at(buckets.end, row),
                          at(points.offsets, event + 1) - at(points.offsets, event), cuts);
    });
  }
  if (const int row = found.first_bad_point; row != INT_MAX) {
    HostTable<SpacePoints> point;
    point.each_column(
        [&](const ColumnInfo&, auto& value, const auto& column) {
          if (column.size() > 0) value.push_back(at(column, row));
        },
        point, points);
    refuse_row(exec, points.group, points.offsets, row,
               [&](int /*event*/) { return check_point(point, 0, cuts); });
  }
}

template <kernel::Occupancy Wanted = kernel::Occupancy{}, class Kernel>
void launch(const char* label, const ExecutionSpace& exec, const Kernel& kernel) {
  kernel::launch_waves<Wanted>(label, exec, kernel.waves(), kernel);
}

/// For all large buckets, and up to `small_buckets` others.
template <kernel::Occupancy Wanted = kernel::Occupancy{}, class Body>
void launch_subwarps(const char* label, const ExecutionSpace& exec, const Body& body,
                     int small_buckets, int width = tuning::subwarp_width) {
  launch<Wanted>(label, exec,
                 SubwarpKernel<Body>{body, body.batch.large_buckets, small_buckets, width});
}

}  // namespace

struct SegmentFinder::Stages {
  Stages(const SegmentOptions& options, std::int64_t memory_limit)
      : rt_coefficients(options.rt_coefficients), workspace(memory_limit) {
    batch.cuts = make_cuts(options);
    batch.cuts.rt.coefficients = nullptr;
  }

  void reserve_points(const ExecutionSpace& exec, std::int64_t points) {
    batch.kinds = kinds.reserve(exec, points);
    batch.point_keys = point_keys.reserve(exec, points);
    batch.hits = hits.reserve(exec, points);
    batch.more = more.reserve(exec, points);
  }

  void reserve_input(const ExecutionSpace& exec, std::int64_t buckets, std::int64_t points) {
    if (batch.cuts.rt.coefficients == nullptr) {
      batch.cuts.rt.coefficients =
          kernel::checked(kernel::upload(exec, rt, rt_coefficients), batch.cuts.rt.terms);
    }
    scanner.reserve(exec);
    batch.status = status.reserve(exec, 1);
    reserve_points(exec, points);
    batch.bucket = bucket.reserve(exec, buckets);
    batch.large = large.reserve(exec, buckets);
    const bool takes_steps = tuning::launches_steps_apart &&
                             buckets > tuning::most_buckets_in_one_launch(exec.concurrency());
    batch.queues = queues.reserve(exec, (takes_steps ? sequels : review_next + 1) * buckets);
    batch.states = states.reserve(exec, takes_steps ? buckets : 0);
    batch.ordered = ordered.reserve(exec, takes_steps ? buckets : 0);
    batch.frames = frames.reserve(exec, buckets);
    batch.first_slot = first_slot.reserve(exec, buckets + 1);
    batch.first_member = first_member.reserve(exec, buckets + 1);
    batch.first_candidate = first_candidate.reserve(exec, buckets + 1);
    batch.first_segment = first_segment.reserve(exec, buckets + 1);
    batch.first_hit = first_hit.reserve(exec, buckets + 1);
  }

  void reserve_slots(const ExecutionSpace& exec, std::int64_t n) {
    batch.slots = slots.reserve(exec, n);
    batch.keys = keys.reserve(exec, n);
    batch.ranks = ranks.reserve(exec, n);
    batch.plane = plane.reserve(exec, n);
    batch.layers = layers.reserve(exec, n);
    batch.drifts = drifts.reserve(exec, batch.cuts.fit_t0 ? n * batch.cuts.hypotheses : 0);
    batch.rough = rough.reserve(exec, n * batch.cuts.hypotheses);
    batch.values = values.reserve(exec, n);
    batch.x_points = x_points.reserve(exec, n);
    batch.lists = lists.reserve(exec, Scratch::list_count * n);
    batch.segments = segments.reserve(exec, n / min_segment_hits);
    if (n <= pooled_slots) return;
    // Leaves most of what memory is left to the candidates.
    tangents.reserve(exec,
                     std::min({n * batch.cuts.hypotheses * expected_tangents / kernel::block_width,
                               tangents.largest() / 8, max_tangents}));
    pooled_slots = n;
  }

  Input prepare(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                const TableView<Buckets>& buckets) {
    const kernel::ScopedRegion region("dekko::segments::prepare");
    const int rows = kernel::checked_rows(points, max_batch_size);
    batch.buckets = kernel::checked_rows(buckets, max_batch_size);
    if (points.events() != buckets.events()) {
      core::refuse(buckets.group, ": has ", buckets.events(), " events, but ", points.group,
                   " has ", points.events());
    }
    const Input input{kernel::spans_of(points),          kernel::spans_of(buckets),
                      kernel::span_of(points.offsets),   kernel::span_of(buckets.offsets),
                      static_cast<int>(points.events()), rows};
    reserve_input(exec, batch.buckets, rows);
    Kokkos::parallel_for("dekko::segments::start", kernel::range_policy(exec, 1),
                         StartBatch{batch});
    Kokkos::parallel_for("dekko::segments::check_offsets", kernel::range_policy(exec, input.events),
                         CheckOffsets{input, batch.buckets, batch.status});
    kernel::launch_runs<tuning::points_per_wave>("dekko::segments::measure_points", exec, rows,
                                                 MeasurePoints{input, batch});
    kernel::launch_runs<tuning::buckets_per_wave>("dekko::segments::measure_buckets", exec,
                                                  batch.buckets, MeasureBuckets{input, batch});
    const Status found = kernel::read_back(exec, batch.status);
    refuse_faults(exec, points, buckets, batch.cuts, found);
    if (found.slots > max_batch_size) {
      throw MemoryLimitError(
          core::concat("has more than ", max_batch_size, " points in the buckets of one batch"));
    }
    batch.large_buckets = found.large_buckets;
    reserve_slots(exec, static_cast<std::int64_t>(found.slots));
    return input;
  }

  Status sort_into_layers(const ExecutionSpace& exec) {
    kernel::launch_waves("dekko::segments::layers", exec, batch.buckets, SortIntoLayers{batch});
    scanner.exclusive(exec, batch.first_member, batch.buckets + 1);
    Kokkos::parallel_for("dekko::segments::count_members", kernel::range_policy(exec, 1),
                         CountMembers{batch});
    return kernel::read_back(exec, batch.status);
  }

  /// Aligning only copies a regular bucket, so a result does not depend on its batch.
  void find_layers(const ExecutionSpace& exec, const Input& input) {
    const kernel::ScopedRegion region("dekko::segments::layers");
    scanner.exclusive(exec, batch.first_slot, batch.buckets + 1);
    Status found = sort_into_layers(exec);
    aligned = found.irregular_buckets > 0;
    if (aligned) {
      reserve_points(exec, static_cast<std::int64_t>(found.slots));
      launch_subwarps("dekko::segments::align", exec, AlignBuckets{{}, input, batch},
                      batch.buckets);
      kernel::fill("dekko::segments::clear", exec, batch.first_member + batch.buckets, 1, 0);
      found = sort_into_layers(exec);
    }
    batch.members = members.reserve(exec, found.members);
  }

  /// Returns the number of blocks.
  int find_tangents(const ExecutionSpace& exec) {
    const kernel::ScopedRegion region("dekko::segments::tangents");
    const auto counter = kernel::make_span(&batch.status->tangents, 1);
    while (true) {
      batch.tangents = tangents.whole();
      batch.tangent_capacity = std::min(tangents.capacity(), max_tangents);
      kernel::fill("dekko::segments::clear", exec, batch.first_candidate, batch.buckets + 1, 0);
      launch("dekko::segments::tangents", exec, FindTangents{batch});
      const auto found = static_cast<std::int64_t>(kernel::read_back(exec, counter));
      if (found <= batch.tangent_capacity) return static_cast<int>(found);
      if (found > max_tangents) {
        throw MemoryLimitError(
            core::concat("has more than ", max_tangents, " candidate lines in one batch"));
      }

      tangents.reserve(exec, found);
      kernel::fill("dekko::segments::clear", exec, counter, 1, kernel::CountPair{0});
    }
  }

  void refine(const ExecutionSpace& exec, int count) {
    const kernel::ScopedRegion region("dekko::segments::refine");
    batch.candidates = candidates.reserve(exec, count);
    scanner.exclusive(exec, batch.first_candidate, batch.buckets + 1);
    refine_pool(exec, count);
  }

  void refine_pool(const ExecutionSpace& exec, int count) const {
    if (batch.cuts.fit_t0) {
      kernel::launch_runs<tuning::refined_per_wave>("dekko::segments::refine", exec, count,
                                                    RefineTangents<true>{batch});
    } else {
      kernel::launch_runs<tuning::refined_per_wave,
                          kernel::Occupancy{.threads = tuning::refine_threads}>(
          "dekko::segments::refine", exec, count, RefineTangents<false>{batch});
    }
  }

  /// One round of n small buckets, with a launch for each step. Returns how many go on.
  template <bool FitT0>
  int step_round(const ExecutionSpace& exec, bool is_first, int n) const {
    Batch small = batch;
    small.large_buckets = 0;
    kernel::launch_teams<OrderBuckets::run>("dekko::segments::order_buckets", exec,
                                            core::ceil_div(n, +OrderBuckets::run),
                                            OrderBuckets{batch, is_first, n});
    launch_subwarps<kernel::Occupancy{tuning::open_threads}>("dekko::segments::open_round", exec,
                                                             OpenRound{{{small}, is_first}, n}, n,
                                                             tuning::hit_width);
    for (const Sequel step : {fit_next, refit_next}) {
      launch_subwarps("dekko::segments::fit_hits", exec, FitHits<FitT0>{small, step}, n,
                      tuning::fit_width);
      launch_subwarps<kernel::Occupancy{tuning::close_threads}>(
          "dekko::segments::close_round", exec, CloseRound{{small}, step}, n, tuning::close_width);
    }
    const Status found = kernel::read_back(exec, batch.status);
    refine_pool(exec, static_cast<int>(found.tangents));
    return found.queued[open_next];
  }

  void fit(const ExecutionSpace& exec) const {
    const kernel::ScopedRegion region("dekko::segments::fit");
    int left = batch.buckets;
    bool is_first = true;
    if constexpr (tuning::launches_steps_apart) {
      for (; left > tuning::most_buckets_in_one_launch(exec.concurrency()); is_first = false) {
        left = batch.cuts.fit_t0 ? step_round<true>(exec, is_first, left)
                                 : step_round<false>(exec, is_first, left);
      }
    }
    constexpr kernel::Occupancy fitting{.threads = tuning::fit_threads};
    const int threads = kernel::resident_waves(exec, fitting) * kernel::for_each_workers;
    launch_subwarps<fitting>("dekko::segments::fit", exec, FinishRounds{{{batch}, is_first}}, left,
                             Subwarp::width_for(left, threads, tuning::subwarp_width));
    launch_subwarps<fitting>("dekko::segments::review", exec, ReviewBuckets{batch}, batch.buckets);
  }

  void write(const ExecutionSpace& exec, const Input& input, Table<Segments>& out,
             Table<SegmentHits>& out_hits) {
    const kernel::ScopedRegion region("dekko::segments::rows");
    scanner.exclusive(exec, batch.first_segment, batch.buckets + 1);
    scanner.exclusive(exec, batch.first_hit, batch.buckets + 1);
    Kokkos::parallel_for("dekko::segments::count_rows", kernel::range_policy(exec, 1),
                         CountRows{batch});
    const Status found = kernel::read_back(exec, batch.status);
    failed_fits = found.failed_fits;
    out.resize(exec, input.events, found.segments);
    out_hits.resize(exec, found.segments, found.segment_hits);
    Kokkos::parallel_for(
        "dekko::segments::offsets", kernel::range_policy(exec, input.events + 1),
        WriteOffsets{batch.first_segment, input.bucket_offsets, kernel::span_of(out.offsets),
                     kernel::span_of(out_hits.offsets)});
    const Segments<kernel::Spans> to = kernel::spans_of(out);
    const WriteRows rows{
        {},
        batch,
        to,
        {{to.cov_00, to.cov_01, to.cov_02, to.cov_03, to.cov_04, to.cov_11, to.cov_12, to.cov_13,
          to.cov_14, to.cov_22, to.cov_23, to.cov_24, to.cov_33, to.cov_34, to.cov_44}},
        kernel::spans_of(out_hits),
        kernel::span_of(out_hits.offsets)};
    launch_subwarps("dekko::segments::rows", exec, rows, batch.buckets, tuning::hit_width);
    if (!aligned) return;
    Kokkos::parallel_for("dekko::segments::turn_back", kernel::range_policy(exec, batch.buckets),
                         TurnSegmentsBack{rows});
  }

  std::vector<double> rt_coefficients;
  Batch batch{};
  std::int64_t pooled_slots = 0;  ///< The largest batch that the pool was sized for.
  std::int64_t failed_fits = 0;
  bool aligned = false;

  kernel::Workspace workspace;
  kernel::Scanner scanner{workspace};
  kernel::Buffer<double> rt{workspace, "dekko::segments::rt_coefficients"};
  kernel::Buffer<Status> status{workspace, "dekko::segments::status"};
  kernel::Buffer<Kind> kinds{workspace, "dekko::segments::kinds"};
  kernel::Buffer<int> point_keys{workspace, "dekko::segments::point_keys"};
  kernel::Buffer<Hit> hits{workspace, "dekko::segments::hits"};
  kernel::Buffer<MoreRows> more{workspace, "dekko::segments::more_rows"};
  kernel::Buffer<Bucket> bucket{workspace, "dekko::segments::buckets"};
  kernel::Buffer<int> large{workspace, "dekko::segments::large_buckets"};
  kernel::Buffer<int> queues{workspace, "dekko::segments::queues"};
  kernel::Buffer<RoundState> states{workspace, "dekko::segments::round_states"};
  kernel::Buffer<int> ordered{workspace, "dekko::segments::ordered_buckets"};
  kernel::Buffer<Frame> frames{workspace, "dekko::segments::frames"};
  kernel::Buffer<int> first_slot{workspace, "dekko::segments::first_slot"};
  kernel::Buffer<int> first_member{workspace, "dekko::segments::first_member"};
  kernel::Buffer<int> first_candidate{workspace, "dekko::segments::first_candidate"};
  kernel::Buffer<int> first_segment{workspace, "dekko::segments::first_segment"};
  kernel::Buffer<int> first_hit{workspace, "dekko::segments::first_hit"};
  kernel::Buffer<Slot> slots{workspace, "dekko::segments::slots"};
  kernel::Buffer<int> keys{workspace, "dekko::segments::keys"};
  kernel::Buffer<int> ranks{workspace, "dekko::segments::ranks"};
  kernel::Buffer<PlaneHit> plane{workspace, "dekko::segments::plane_hits"};
  kernel::Buffer<Layer> layers{workspace, "dekko::segments::layers"};
  kernel::Buffer<Drift> drifts{workspace, "dekko::segments::drifts"};
  kernel::Buffer<kernel::Quad<float>> rough{workspace, "dekko::segments::rough_hits"};
  kernel::Buffer<double> values{workspace, "dekko::segments::values"};
  kernel::Buffer<XPoint> x_points{workspace, "dekko::segments::x_points"};
  kernel::Buffer<Member> lists{workspace, "dekko::segments::lists"};
  kernel::Buffer<FittedSegment> segments{workspace, "dekko::segments::fitted"};
  kernel::Buffer<TangentBlock> tangents{workspace, "dekko::segments::tangents"};
  kernel::Buffer<CandidateBlock> candidates{workspace, "dekko::segments::candidates"};
  kernel::Buffer<Member> members{workspace, "dekko::segments::members"};
};

SegmentFinder::SegmentFinder(const SegmentOptions& options, std::int64_t memory_limit)
    : stages_(std::make_unique<Stages>(options, memory_limit)) {}
SegmentFinder::SegmentFinder(SegmentFinder&& other) noexcept = default;
SegmentFinder& SegmentFinder::operator=(SegmentFinder&& other) noexcept = default;
SegmentFinder::~SegmentFinder() = default;

void SegmentFinder::reserve(const ExecutionSpace& exec, std::int64_t buckets, std::int64_t points) {
  if (std::min(buckets, points) < 0 || std::max(buckets, points) > max_batch_size) {
    core::refuse("a batch has from 0 to ", max_batch_size, " buckets and points, got ", buckets,
                 " and ", points);
  }
  Stages& s = *stages_;
  s.reserve_input(exec, buckets, points);
  s.reserve_slots(exec, points);
  s.members.reserve(exec, 4 * points);
  s.candidates.reserve(exec, s.tangents.capacity());
}

void SegmentFinder::run(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                        const TableView<Buckets>& buckets, Table<Segments>& segments,
                        Table<SegmentHits>& hits) {
  Stages& s = *stages_;
  const Input input = s.prepare(exec, points, buckets);
  s.find_layers(exec, input);
  s.refine(exec, s.find_tangents(exec));
  s.fit(exec);
  s.write(exec, input, segments, hits);
}

std::int64_t SegmentFinder::failed_fits() const { return stages_->failed_fits; }

}  // namespace dekko::muon
