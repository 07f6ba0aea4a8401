// What the rings of all slices say together. A faint powder ring shows in no single slice, but in
// the mean contrast of those at one resolution. All sums are integers.
#include "bragg/kernels/passes.hpp"

namespace dekko::bragg {

using namespace kernel;

inline constexpr double contrast_steps = 16, scatter_steps = 64;

struct BinRings {
  SliceBatch batch;

  DEKKO_INLINE void operator()(int first, int n) const {
    batch.for_each_chosen(first, n, [&](int place) { add(place); });
  }

  DEKKO_INLINE void add(int place) const {
    const Summed& summed = batch.summed[place];
    if ((summed.flags & flag::no_background) != 0) return;
    const double poisson = batch.rules.poisson(summed.background, summed.n_background);
    const double contrast = summed.contrast / core::sqrt(max(poisson, summed.variance));
    const auto steps = [](double x) { return static_cast<int>(core::floor(x + 0.5)); };
    RingBin& bin = batch.bins[batch.bin_of(batch.sites[place])];
    Kokkos::atomic_add(&bin.slices, 1);
    Kokkos::atomic_add(&bin.contrast, steps(contrast_steps * clamp(contrast, -4., 4.)));
    // A ring without a count says nothing of the scatter.
    const double ratio = summed.variance > 0 ? clamp(summed.variance / poisson, 1e-4, 1e8) : 1;
    Kokkos::atomic_add(&bin.scatter, steps(scatter_steps * log_of_normal(ratio)));
    if (batch.pixels.lowest_key + batch.pixels.bias < 0 && ratio > noisy_dispersion &&
        summed.background < 2 * core::sqrt(summed.variance)) {
      Kokkos::atomic_add(&bin.signed_slices, 1);
    }
  }
};

struct FindRings {
  SliceBatch batch;

  /// Whether the three bins around one have a contrast that is both sure and large enough to harm.
  DEKKO_INLINE bool stands_out(Span<const RingBin> bins, int centre) const {
    double n = 0, sum = 0;
    for (int i = max(centre - 1, 0); i <= min(centre + 1, batch.ring_bins - 1); ++i) {
      n += bins[i].slices;
      sum += bins[i].contrast / contrast_steps;
    }
    return sum * sum > 4.5 * 4.5 * n && core::abs(sum) > 0.2 * n;
  }

  KOKKOS_FUNCTION void operator()(int at) const {
    const RingBin& bin = batch.bins[at];
    if (bin.slices == 0) return;
    const int own = at % batch.ring_bins;
    // The contrast passes through zero on a ring's flanks, and fades where it only grazes the ring.
    constexpr int flank = 5;
    bool is_near = false;
    for (int centre = own - flank; centre <= own + flank; ++centre)
      is_near |= stands_out(batch.bins + (at - own), centre);
    batch.is_on_ring[at] = is_near ? 1 : 0;
    if (is_near) return;
    BlockState& block = batch.blocks[at / batch.ring_bins];
    Kokkos::atomic_add(&block.slices, std::int64_t{bin.slices});
    Kokkos::atomic_add(&block.scatter, std::int64_t{bin.scatter});
    if (bin.signed_slices > 0)
      Kokkos::atomic_add(&block.signed_slices, std::int64_t{bin.signed_slices});
  }
};

struct JudgeRings {
  SliceBatch batch;

  DEKKO_INLINE void operator()(int first, int n) const {
    LocalWords<2 * run_list_words> memory;
    const WaveList crowded(memory.span()), uneven(memory.span() + run_list_words);
    batch.for_each_chosen(first, n, [&](int place) {
      if (batch.summed[place].is_crowded) crowded.add(place);
      if (judge(batch.sites[place], batch.summed[place])) uneven.add(place);
    });
    crowded.append_to(batch.crowded, &batch.status->queues.crowded);
    uneven.append_to(batch.uneven, &batch.status->queues.uneven);
  }

  /// True if the background may be uneven.
  DEKKO_INLINE bool judge(const Site& site, Summed& summed) const {
    if ((summed.flags & flag::no_background) != 0) return false;
    const double gain = batch.rules.gain, per_ring = 1. / summed.n_background;
    const double poisson = batch.rules.poisson(summed.background, summed.n_background);
    const double dispersion = batch.blocks[site.block].dispersion, scatter = summed.variance;
    const bool is_noisy = dispersion > noisy_dispersion;
    // The larger of two estimates would be too large on average, so Poisson's stands if it can.
    const double expected = is_noisy ? max(poisson, scatter) : poisson * max(dispersion, 1.);
    const double error = core::sqrt((2 + gain * gain / poisson) * per_ring);
    const bool is_scattered = scatter > expected * (1 + 4 * error);
    summed.variance = is_scattered ? scatter : expected;
    summed.sum_lever = summed.fit_lever = static_cast<float>(per_ring);
    summed.is_suspect = is_scattered || core::abs(summed.contrast) > 4.5 * core::sqrt(expected);
    return summed.is_suspect || summed.is_lopsided || batch.is_on_ring[batch.bin_of(site)] != 0;
  }
};

void judge_backgrounds(const ExecutionSpace& exec, const SliceBatch& batch, int blocks) {
  launch_runs<tuning::items_per_wave>("dekko::integrate::bin_rings", exec, batch.slices,
                                      BinRings{batch});
  Kokkos::parallel_for("dekko::integrate::find_rings", range_policy(exec, blocks * batch.ring_bins),
                       FindRings{batch});
  const Span<BlockState> states = batch.blocks;
  Kokkos::parallel_for(
      "dekko::integrate::dispersions", range_policy(exec, blocks), KOKKOS_LAMBDA(int block) {
        BlockState& state = states[block];
        const auto n = static_cast<double>(state.slices);
        state.dispersion =
            n > 0 ? core::exp(static_cast<double>(state.scatter) / (scatter_steps * n)) : 1;
      });
  launch_runs<tuning::items_per_wave>("dekko::integrate::judge_rings", exec, batch.slices,
                                      JudgeRings{batch});
}

}  // namespace dekko::bragg
