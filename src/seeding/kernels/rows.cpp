#include "seeding/kernels/rows.hpp"

#include "kernel/launch.hpp"
#include "kernel/sort.hpp"
#include "kernel/table_access.hpp"
#include "seeding/kernels/track_parameters.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;

struct SeedsOfMiddle {
  Span<const int> first_row;
  DEKKO_INLINE Segment operator()(int /*row*/, const Candidate& seed) const {
    return {first_row[seed.tag], first_row[seed.tag + 1]};
  }
};

struct HeavierFirst {
  DEKKO_INLINE bool operator()(const Candidate& a, const Candidate& b) const {
    const bool is_earlier = (a.bottom < b.bottom) | ((a.bottom == b.bottom) & (a.top < b.top));
    return (a.weight > b.weight) | ((a.weight == b.weight) & is_earlier);
  }
};

DEKKO_INLINE void write_funnel(const GridView& grid, int event, const Funnel<Spans>& out) {
  const EventCounts& counts = grid.counts[event];
  out.n_points[event] = grid.offsets[event + 1] - grid.offsets[event];
  out.n_accepted[event] = counts.accepted;
  out.n_middles[event] = grid.middles_of(event);
  out.n_doublets[event] = counts.doublets;
  out.n_triplets[event] = counts.triplets;
}

/// The first waves take the events.
template <ThetaEstimate Estimate>
struct WriteRows {
  GridView grid;
  Span<const float> x, y, z;
  Span<const Candidate> seeds;
  double b_field;
  double beam_x, beam_y;
  Seeds<Spans> out;
  int rows;
  Span<const int> first_row;
  Span<std::int64_t> offsets;
  Funnel<Spans> funnel;

  DEKKO_INLINE Eigen::Vector3d unshifted(int point) const { return {x[point], y[point], z[point]}; }

  DEKKO_INLINE int event_waves() const {
    return ceil_div(grid.events + 1, +tuning::seeds_per_wave);
  }
  int waves() const { return event_waves() + ceil_div(rows, +tuning::seeds_per_wave); }

  DEKKO_INLINE void operator()(int wave) const {
    const bool has_events = wave < event_waves();
    const int begin = (has_events ? wave : wave - event_waves()) * tuning::seeds_per_wave;
    const int end = min(begin + tuning::seeds_per_wave, has_events ? grid.events + 1 : rows);
    has_events ? write_events(begin, end) : write_seeds(begin, end);
  }

  DEKKO_INLINE void write_events(int begin, int end) const {
    for_each(end - begin, [&](int i) {
      const int event = begin + i;
      offsets[event] = event == 0 ? 0 : first_row[grid.offsets[event]];
      if (event < grid.events && funnel.n_points != nullptr) write_funnel(grid, event, funnel);
    });
  }

  DEKKO_INLINE void prefetch_for(const Candidate& seed) const {
    prefetch(grid.positions + seed.tag);
    prefetch(grid.positions + seed.bottom);
    prefetch(grid.event_of_point + seed.tag);
    for (const int point : {seed.bottom, seed.tag, seed.top}) {
      prefetch(x + point);
      prefetch(y + point);
      prefetch(z + point);
    }
  }

  DEKKO_INLINE void write_seeds(int begin, int end) const {
    for_each(end - begin, [&](int i) {
      const int row = begin + i;
      if (prefetches && row + tuning::seeds_ahead < rows)
        prefetch_for(seeds[row + tuning::seeds_ahead]);
      const Candidate seed = seeds[row];
      const Middle middle(grid.position(seed.tag), {});
      const auto first = static_cast<int>(grid.offsets[grid.event_of_point[seed.tag]]);
      out.bottom[row] = seed.bottom - first;
      out.middle[row] = seed.tag - first;
      out.top[row] = seed.top - first;
      out.weight[row] = seed.weight;
      out.z_vertex[row] = z_vertex(
          middle.at, Offset<float>(middle, grid.position(seed.bottom), bottom_side).cot_theta);
    });
    for_each_independent(begin, end, [&](int row) DEKKO_INLINE_LAMBDA {
      const Candidate& seed = seeds[row];
      const TrackParameters p =
          estimate_parameters<Estimate>(unshifted(seed.bottom), unshifted(seed.tag),
                                        unshifted(seed.top), b_field, {beam_x, beam_y});
      out.phi[row] = stored(p.phi);
      out.theta[row] = stored(p.theta);
      out.q_over_p[row] = stored(p.q_over_p);
      out.pt[row] = stored(p.pt);
      out.d0[row] = stored(p.d0);
      out.z0[row] = stored(p.z0);
      out.phi0[row] = stored(p.phi0);
    });
  }
};

/// Sorts up to `tuning::seeds_in_registers`, with no branch between its loads.
DEKKO_INLINE void sort_few(Span<const Candidate> seeds, int n, Span<Candidate> sorted) {
  constexpr int most = tuning::seeds_in_registers;
  Kokkos::Array<Candidate, most> held;
  Kokkos::Array<int, most> places{};
  DEKKO_UNROLLED
  for (int k = 0; k < most; ++k) held[k] = seeds[min(k, n - 1)];
  DEKKO_UNROLLED
  for (int k = 1; k < most; ++k) {
    DEKKO_UNROLLED
    for (int other = 0; other < k; ++other) {
      const bool precedes = (k < n) & HeavierFirst{}(held[k], held[other]);
      places[other] += static_cast<int>(precedes);
      places[k] += static_cast<int>(!precedes);
    }
  }
  DEKKO_UNROLLED
  for (int k = 0; k < most; ++k) {
    if (k < n) sorted[places[k]] = held[k];
  }
}

/// Each run of `tuning::ranked_seeds` comes out in order, and few middles have more.
void group_by_middle(const ExecutionSpace& exec, int points, const Pools& pools,
                     Span<const int> first_row, Span<Candidate> by_middle, std::int64_t room) {
  Kokkos::parallel_for(
      "dekko::seed::group", range_policy(exec, points), KOKKOS_LAMBDA(int i) {
        const int first = first_row[i], n = first_row[i + 1] - first;
        if (n == 0 || pools.first_seed[i] < 0 || first < 0 || std::int64_t{first} + n > room)
          return;
        const Span<const Candidate> own = subspan(pools.seeds, pools.first_seed[i], n);
        if (tuning::sorts_in_registers && n <= tuning::seeds_in_registers)
          return sort_few(own, n, by_middle + first);
        for (int k = 0; k < n; ++k) {
          const Candidate seed = own[k];
          const int begin = k - k % tuning::ranked_seeds;
          int place = begin;
          for (int other = begin; other < min(begin + tuning::ranked_seeds, n); ++other)
            place += static_cast<int>(HeavierFirst{}(own[other], seed));
          by_middle[first + place] = seed;
        }
      });
}

}  // namespace

RowWriter::RowWriter(Workspace& workspace, const SeedOptions& options)
    : b_field_(has_field(options) ? options.b_field : 0),
      beam_(options.beam_position),
      theta_estimate_(has_field(options) ? options.theta_estimate : ThetaEstimate::chord),
      first_row_(workspace, "dekko::seed::first_row"),
      by_middle_(workspace, "dekko::seed::by_middle") {}

void RowWriter::reserve(const ExecutionSpace& exec, int points, std::int64_t seeds) {
  first_row_.reserve(exec, points + 1);
  by_middle_.reserve(exec, seeds);
}

void RowWriter::group(const ExecutionSpace& exec, int points, const Pools& pools,
                      Scanner& scanner) {
  scanner.exclusive(exec, pools.seed_count, first_row_.reserve(exec, points + 1), points + 1);
  group_by_middle(exec, points, pools, first_row_.span(), by_middle_.whole(),
                  by_middle_.capacity());
}

void RowWriter::write(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                      const GridView& grid, const Pools& pools, int seed_count, int most_seeds,
                      Table<Seeds>& seeds, Table<Funnel>* funnel) {
  if (funnel != nullptr) funnel->resize(exec, grid.events, grid.events);
  by_middle_.reserve(exec, seed_count);
  seeds.resize(exec, grid.events, seed_count);
  const Span<const Candidate> sorted = merge_runs(
      "dekko::seed::sort", exec, by_middle_.span(), pools.seeds, seed_count, tuning::ranked_seeds,
      most_seeds, SeedsOfMiddle{first_row_.span()}, HeavierFirst{});
  const auto launch = [&](auto kernel) {
    kernel = {grid,
              span_of(points.x),
              span_of(points.y),
              span_of(points.z),
              sorted,
              b_field_,
              beam_[0],
              beam_[1],
              spans_of(seeds),
              seed_count,
              first_row_.span(),
              span_of(seeds.offsets),
              funnel != nullptr ? spans_of(*funnel) : Funnel<Spans>{}};
    launch_waves("dekko::seed::write_rows", exec, kernel.waves(), kernel);
  };
  if (theta_estimate_ == ThetaEstimate::arc) {
    launch(WriteRows<ThetaEstimate::arc>{});
  } else {
    launch(WriteRows<ThetaEstimate::chord>{});
  }
}

}  // namespace dekko::seeding
