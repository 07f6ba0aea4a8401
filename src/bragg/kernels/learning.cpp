// Widths and correction tables from the references. Each term is rounded to a fixed step and summed
// as an integer, so the order of the references and their split among waves change nothing.
#include "bragg/kernels/passes.hpp"
#include "bragg/kernels/regions.hpp"
#include "kernel/reduce.hpp"

namespace dekko::bragg {

using namespace kernel;

/// Steps in 1. Weights are 100 or so and more, which leaves a width about 9 digits.
inline constexpr double fixed_point_scale = 0x1p22;

/// The sums that one wave makes for one shell.
struct ReferenceSums {
  std::int64_t references, weight, radial, tangential;
  Kokkos::Array<std::int64_t, table_cells> table, table_weight;
};

/// The most waves that share one shell.
inline constexpr int most_parts = 128;

/// f(polar, pixel index, inside) over a reference's signal region, all of which can be read.
template <class F>
DEKKO_INLINE void for_each_signal_pixel(const Site& site, const Stencil& stencil, int columns,
                                        const F& f) {
  const Box& box = stencil.signal_box;
  const float per_width = 1.F / static_cast<float>(box.width());
  for_each_step(box.width() * box.height(), [&](int first, Mask live) {
    const Ints i = first + lane_index();
    const Ints line = to_int((to_float(i) + 0.5F) * per_width);
    const Ints row = box.top + line, column = box.left + i - line * box.width();
    const Interval interval = interval_in(stencil.signal, site, row);
    const Mask inside = live & (column >= interval.begin) & (column < interval.end);
    f(Polar(site, column, row), select(inside, row * columns + column, splat(0)), inside);
  });
}

template <Learned What>
struct AccumulateKernel {
  SliceBatch batch;
  FrameWindow window;
  int parts;
  Span<ReferenceSums> sums;

  DEKKO_INLINE void accumulate(int place, ReferenceSums& own, IntegerSum& radial,
                               IntegerSum& tangential) const {
    const Site& site = batch.sites[place];
    const Stencil& stencil = batch.stencils[place];
    const Summed& summed = batch.summed[place];
    const int columns = batch.pixels.extent.right;

    const double per_intensity = 1 / summed.intensity, weight = summed.weight * fixed_point_scale;
    const auto share_at = [&](Ints index) {
      return (batch.pixels.value_of(batch.pixels.keys_at(site.frame, index)) - summed.background) *
             per_intensity;
    };
    if constexpr (What == Learned::widths) {
      for_each_signal_pixel(site, stencil, columns, [&](const Polar& at, Ints index, Mask inside) {
        // The shares add up to 1, so the streak comes off each pixel.
        const Doubles term = select(inside, weight * share_at(index), Doubles(0));
        radial.add(term * (at.r * at.r - site.streak));
        tangential.add(term * at.t * at.t);
      });
    } else if constexpr (What == Learned::tables) {
      const auto gaussian = [&](const Polar& at) {
        const Doubles exponent = -0.5 * at.squared(stencil.per_sigma_r, stencil.per_sigma_t);
        return exp_in_range(max(exponent, Doubles(-700)));
      };
      constexpr double fine = 0x1p40;
      IntegerSum total;
      for_each_signal_pixel(site, stencil, columns, [&](const Polar& at, Ints, Mask inside) {
        total.add(select(inside, gaussian(at) * fine, Doubles(0)));
      });
      const double per_total = fine / static_cast<double>(total.total());
      const double scale = weight / (stencil.per_sigma_r * stencil.per_sigma_t);
      for_each_signal_pixel(site, stencil, columns, [&](const Polar& at, Ints index, Mask inside) {
        const Ints cell = table_cell(at.r * stencil.per_sigma_r, at.t * stencil.per_sigma_t);
        add_rounded<false>(span_over<std::int64_t>(own.table), cell,
                           scale * (share_at(index) - gaussian(at) * per_total), inside);
        add_rounded<false>(span_over<std::int64_t>(own.table_weight), cell, weight, inside);
      });
    }
  }

  DEKKO_INLINE void operator()(int wave) const {
    const int part = wave % parts, shell = wave / parts % batch.rules.shells;
    const int block = window.first_block + wave / parts / batch.rules.shells;
    const auto first_place = [&](int of_block) {
      return batch
          .band_starts[batch.first_band(window.blocks.start(of_block) - window.first_frame)];
    };
    const int begin = first_place(block), end = first_place(block + 1);
    ReferenceSums& own = sums[wave];
    if constexpr (What == Learned::tables)
      for_each(table_cells, [&](int i) { own.table[i] = own.table_weight[i] = 0; });
    std::int64_t references = 0, weight = 0;
    IntegerSum radial, tangential;
    // Steps are dealt in turn, as a shell's references crowd into some bands.
    DEKKO_ROLLED
    for (int first = begin + part * wave_width; first < end; first += parts * wave_width) {
      const Mask live = lanes_before(first, end);
      for_each_lane(live & (load(batch.reference_shells + first, live) == shell), [&](int lane) {
        const int place = first + lane;
        if (batch.stencils[place].capped != 0) return;
        ++references;
        weight +=
            max<std::int64_t>(rounded_bits(batch.summed[place].weight * fixed_point_scale), 1);
        accumulate(place, own, radial, tangential);
      });
    }
    const std::int64_t radial_total = radial.total(), tangential_total = tangential.total();
    once([&] {
      own.references = references;
      own.weight = weight;
      own.radial = radial_total;
      own.tangential = tangential_total;
    });
  }
};

/// One wave pools the sums of a shell and its neighbours.
struct PoolKernel {
  SliceBatch batch;
  int parts;
  Span<const ReferenceSums> sums;
  Learned learned;

  struct Pool {
    std::int64_t references = 0;
    std::uint64_t weight = 0, radial = 0, tangential = 0;  ///< Signed, but free to wrap.

    template <class Sums>
    DEKKO_INLINE void merge(const Sums& other) {
      references += other.references;
      weight += other.weight;
      radial += other.radial;
      tangential += other.tangential;
    }
  };

  DEKKO_INLINE Pool of_shape(int shape) const {
    Pool pool;
    for_each(parts, [&](int part) { pool.merge(sums[shape * parts + part]); });
    return merge_workers(pool);
  }

  DEKKO_INLINE static double real(std::uint64_t sum) {
    return static_cast<double>(static_cast<std::int64_t>(sum));
  }

  DEKKO_INLINE void operator()(int shape) const {
    const Rules& rules = batch.rules;
    const int first = shape - shape % rules.shells, last = first + rules.shells - 1;
    Pool pool = of_shape(shape);
    const auto own_references = static_cast<int>(pool.references);
    int low = shape, high = shape;
    while (pool.references < rules.min_references && high - low < last - first) {
      if (low > first) pool.merge(of_shape(--low));
      if (high < last) pool.merge(of_shape(++high));
    }
    const bool enough = pool.references >= rules.min_references;
    once([&] {
      SpotShape& out = batch.shapes[shape];
      out.references = own_references;
      out.has_table = enough && learned == Learned::tables ? 1 : 0;
      if (!enough || learned != Learned::widths) return;
      constexpr double narrowest = 0.16;
      out.tangential = max(real(pool.tangential) / real(pool.weight), narrowest);
      out.radial = max(real(pool.radial) / real(pool.weight),
                       rules.bandwidth > 0 ? out.tangential : narrowest);
    });
    if (!enough || learned != Learned::tables) return;
    for_each(table_cells, [&](int cell) {
      std::uint64_t sum = 0, weight = 0;
      for (int i = low * parts; i < (high + 1) * parts; ++i) {
        sum += sums[i].table[cell];
        weight += sums[i].table_weight[cell];
      }
      // The extra weight shrinks the table of a few spots towards no correction.
      batch.tables[shape * table_cells + cell] =
          static_cast<float>(real(sum) / (2500 * fixed_point_scale + real(weight)));
    });
  }
};

std::int64_t learning_words(const ExecutionSpace& exec, int shapes) {
  // The most that any smaller number of shapes needs too.
  const std::int64_t waves = max<std::int64_t>(
      shapes, min<std::int64_t>(std::int64_t{most_parts} * shapes, tuning::learning_waves(exec)));
  return waves * static_cast<std::int64_t>(sizeof(ReferenceSums) / sizeof(std::int64_t));
}

void learn(const ExecutionSpace& exec, const SliceBatch& batch, const FrameWindow& window,
           Buffer<std::int64_t>& sums, Learned learned) {
  const int shapes = window.n_blocks * batch.rules.shells;
  const int parts = clamp(tuning::learning_waves(exec) / shapes, 1, +most_parts);
  const auto own = span_cast<ReferenceSums>(sums.reserve(exec, learning_words(exec, shapes)));
  const auto accumulate = [&](const auto& kernel) {
    launch_waves("dekko::integrate::accumulate", exec, shapes * parts, kernel);
  };
  if (learned == Learned::widths)
    accumulate(AccumulateKernel<Learned::widths>{batch, window, parts, own});
  if (learned == Learned::counts)
    accumulate(AccumulateKernel<Learned::counts>{batch, window, parts, own});
  if (learned == Learned::tables)
    accumulate(AccumulateKernel<Learned::tables>{batch, window, parts, own});
  launch_waves("dekko::integrate::pool", exec, shapes, PoolKernel{batch, parts, own, learned});
}

}  // namespace dekko::bragg
