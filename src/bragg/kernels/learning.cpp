#include "bragg/kernels/learning.hpp"

#include "bragg/kernels/profile.hpp"
#include "kernel/ordered_sum.hpp"

namespace dekko::bragg {

using namespace kernel;

/// Beyond this step of a width's logarithm, the residuals are not linear in it.
inline constexpr double linear_step = 0.15;

/// Which slices a block learns from: about as many in each shell, chosen by their pixel.
struct Sample {
  SliceBatch batch;
  FrameWindow window;

  DEKKO_INLINE double share(int block, int shell) const {
    const auto first_place = [&](int of_block) {
      const int frame = window.blocks.start(window.first_block + of_block) - window.first_frame;
      return batch.band_starts[batch.first_band(frame)];
    };
    const double n = max(first_place(block + 1) - first_place(block), 1);
    const double wanted = max(120., n / 40) * batch.blocks[block].sample_factor;
    return wanted / n * batch.rules.shells / (2 * shell + 1);
  }

  DEKKO_INLINE bool has(const Site& site) const {
    if (batch.blocks[site.block].is_learning == 0) return false;
    const auto pixel = [](double x) { return static_cast<std::uint32_t>(static_cast<int>(x)); };
    std::uint32_t hash = pixel(site.x) * 0x9E3779B1U + pixel(site.y) * 0x85EBCA77U;
    hash = (hash ^ hash >> 15) * 0xC2B2AE3DU;
    return hash * 0x1p-32 < share(site.block, site.shell);
  }

  DEKKO_INLINE void operator()(int first, int n) const {
    LocalWords<run_list_words> memory;
    const WaveList learners(memory.span());
    for_each(n, [&](int i) {
      if (has(batch.sites[first + i])) learners.add(first + i);
    });
    learners.append_to(batch.learners, &batch.status->queues.learners);
  }
};

/// How the profile in the middle of a cell changes with its scale and with each parameter.
template <class Real>
struct Modes {
  /// The outer cells also hold all that lies beyond them, of which their middle says nothing.
  DEKKO_INLINE Modes(const Real& r, const Real& t)
      : r2(r * r),
        t2(t * t),
        terms(select(max(r2, t2) < 13., exp_in_range((r2 + t2) * (-1. / 6)), Real(0))) {}

  DEKKO_INLINE Kokkos::Array<Real, 1 + shape_parameters> of(const Evidence& e,
                                                            const Real& table) const {
    const Real density = terms.density(e.halo), fall = terms.fall(e.halo);
    return {density + table, e.radial_share * (r2 * fall - density), t2 * fall - density,
            terms.tails()};
  }

  Real r2, t2;
  RadialTerms<Real> terms;
};

template <class Real>
DEKKO_INLINE Real cell_middle(const Real& index) {
  return 0.5 * index - 0.25 * (table_side - 1);
}

DEKKO_INLINE ShapeVector shift_from(const SpotShape& prior, const SpotShape& shape) {
  return {0.5 * core::log(shape.radial / prior.radial),
          0.5 * core::log(shape.tangential / prior.tangential), shape.halo - prior.halo};
}

DEKKO_INLINE double step_size(const Evidence& e) {
  return max(e.radial_share * core::abs(e.step[0]), core::abs(e.step[1]));
}

struct LearningStep {
  SliceBatch batch;
  Prior prior;
  Span<Evidence> evidence;
  bool is_first;

  DEKKO_INLINE bool is_learning(int shape) const {
    return batch.blocks[shape / batch.rules.shells].is_learning != 0;
  }
  DEKKO_INLINE int first_shape(int shape) const { return shape - shape % batch.rules.shells; }

  /// How much another shell counts for this one. Widths change by about a sixth over all shells.
  DEKKO_INLINE double say_of(int other, int shape) const {
    const double change = (other - shape) / (6. * batch.rules.shells);
    return 1 / (1 + change * change * evidence[other].precision[1][1]);
  }
};

/// One wave forms a shell's normal equations, and eliminates the scale from them.
struct WeighResiduals : LearningStep {
  DEKKO_INLINE void operator()(int shape) const {
    if (!is_learning(shape)) return;
    const Residuals& stack = batch.residuals[shape];
    const SpotShape& now = batch.shapes[shape];
    Evidence& e = evidence[shape];
    once([&] {
      e.halo = now.halo;
      e.radial_share = static_cast<double>(stack.radial_shares) /
                       (Residuals::share_scale * max(static_cast<double>(stack.references), 1.));
    });
    const Span<const float> table = batch.tables + shape * table_cells;
    const Span<const float> known = prior.tables + now.prior * table_cells;
    const auto weight_of = [&](int cell) {
      return static_cast<double>(stack.weights[cell]) / Residuals::weight_scale;
    };
    for_each(table_cells, [&](int cell) {
      const double sum = static_cast<double>(stack.sums[cell]) / Residuals::sum_scale;
      const double rest = stack.weights[cell] > 0 ? sum / weight_of(cell) : 0;
      e.departures[cell] = static_cast<float>(rest + (table[cell] - known[cell]));
    });
    constexpr int n = 1 + shape_parameters;
    const auto sums = ordered_sum<n*(n + 1)>(table_cells, [&](auto& to, Ints cell, Mask live) {
      const Doubles weight = select(live, gather_doubles(cell, weight_of), Doubles(0));
      const Doubles departure = to_double(gather(e.departures + 0, cell));
      const auto modes = Modes<Doubles>(cell_middle(to_double(cell >> 4)),
                                        cell_middle(to_double(cell & (table_side - 1))))
                             .of(e, to_double(gather(known, cell)));
      for (int i = 0; i < n; ++i) {
        for (int j = 0; j <= i; ++j) to.add(i * n + j, weight * modes[i] * modes[j]);
        to.add(n * n + i, weight * modes[i] * departure);
      }
    });
    once([&] {
      const auto at = [&](int i, int j) { return sums[max(i, j) * n + min(i, j)]; };
      const double per_scale = sums[0] > 0 ? 1 / sums[0] : 0;
      const ShapeVector shift = shift_from(prior.shapes[now.prior], now);
      e.information = sums[0];
      e.scale = sums[n * n] * per_scale;
      for (int i = 0; i < shape_parameters; ++i) {
        e.scale_slopes[i] = at(0, i + 1) * per_scale;
        e.pull[i] = sums[n * n + i + 1] - at(0, i + 1) * e.scale;
        for (int j = 0; j < shape_parameters; ++j) {
          e.precision[i][j] = at(i + 1, j + 1) - at(0, j + 1) * e.scale_slopes[i];
          e.pull[i] += e.precision[i][j] * shift[j];
        }
      }
    });
  }
};

/// Joins a shell's evidence with that of the others and with the prior.
struct StepShape : LearningStep {
  /// The best shifts of the widths for this shift of the halo.
  DEKKO_INLINE static ShapeVector widths_for(const ShapeMatrix& m, const ShapeVector& pull,
                                             double halo) {
    const double determinant = m[0][0] * m[1][1] - m[0][1] * m[1][0];
    const double first = pull[0] - halo * m[0][2], second = pull[1] - halo * m[1][2];
    return {(first * m[1][1] - second * m[0][1]) / determinant,
            (second * m[0][0] - first * m[1][0]) / determinant, halo};
  }

  /// Returns the best shift of the halo, and raises its precision. Weak shells cannot tell it from
  /// their widths, but it changes little between shells.
  DEKKO_INLINE double halo_for(int shape, double& precision) const {
    double pull = 0;
    for (int other = first_shape(shape); other < first_shape(shape) + batch.rules.shells; ++other) {
      const Evidence& e = evidence[other];
      ShapeMatrix m = e.precision;
      m[0][0] += 1;
      m[1][1] += 1;
      const ShapeVector own = widths_for(m, e.pull, 0), slope = widths_for(m, {}, 1);
      const double known = max(m[2][2] + m[2][0] * slope[0] + m[2][1] * slope[1], 0.);
      const double change = 0.3 * (other - shape) / batch.rules.shells;
      const double say = 1 / (1 + change * change * known);
      pull += say * (e.pull[2] - m[2][0] * own[0] - m[2][1] * own[1]);
      precision += say * known;
    }
    return pull / precision;
  }

  KOKKOS_FUNCTION void operator()(int shape) const {
    if (!is_learning(shape)) return;
    const Rules& rules = batch.rules;
    SpotShape& out = batch.shapes[shape];
    const SpotShape now = out, known = prior.shapes[now.prior];
    const double loosened = 1 / (1 + prior.spread * prior.spread * known.precision[1][1]);
    ShapeMatrix precision{};
    ShapeVector pull{};
    double information = 0;
    std::int64_t references = 0;
    for (int other = first_shape(shape); other < first_shape(shape) + rules.shells; ++other) {
      const Evidence& e = evidence[other];
      const double say = say_of(other, shape);
      information += e.information;
      references += batch.residuals[other].references;
      for (int i = 0; i < shape_parameters; ++i) {
        pull[i] += say * e.pull[i];
        for (int j = 0; j < shape_parameters; ++j) precision[i][j] += say * e.precision[i][j];
      }
    }
    for (int i = 0; i < shape_parameters; ++i) {
      for (int j = 0; j < shape_parameters; ++j)
        precision[i][j] += loosened * known.precision[i][j];
    }
    out.references = static_cast<int>(batch.residuals[shape].references);
    Evidence& own = evidence[shape];
    const ShapeVector last = is_first ? ShapeVector{} : own.step;
    if (is_first) {
      own.damping = 1;
      own.halo_damping = prior.is_known ? 0.7 : 1;
    }
    own.step = {};
    own.misfit = 0;
    // Noise alone gives some references too.
    if (information < rules.enough() / 10) return;
    out.precision = precision;
    out.halo_precision = 1 / (1 / known.halo_precision + 16 * prior.spread * prior.spread);
    const double best_halo = halo_for(shape, out.halo_precision);
    out.information = known.information + information;
    const bool suffices = references >= rules.min_references && information >= rules.enough() / 4;
    if (rules.learns_tables && suffices) out.has_table = 1;

    const ShapeVector shift = shift_from(known, now);
    ShapeVector best = widths_for(precision, pull, shift[2]);
    if ((best[0] - shift[0]) * last[0] + (best[1] - shift[1]) * last[1] < -0.002) own.damping /= 2;
    constexpr double narrowest = 0.16;
    const auto moved = [&](double variance, int i, double least) {
      return clamp(variance * core::exp(2 * clamp(own.damping * (best[i] - shift[i]), -0.6, 0.6)),
                   least, max(rules.max_radius * rules.max_radius, least));
    };
    const auto move = [&] {
      if (!is_finite(best[0] + best[1] + best[2])) return;
      out.tangential = moved(now.tangential, 1, narrowest);
      out.radial = moved(now.radial, 0, rules.bandwidth > 0 ? out.tangential : narrowest);
      out.halo = known.halo + best[2];
      own.step = shift_from(now, out);
    };
    move();
    own.misfit = step_size(own);
    if (out.has_table == 0 || own.misfit > linear_step) return;
    // Wider tails and a wider spot differ so little that whole steps may swing between them.
    const double wanted = best_halo - shift[2];
    if (wanted * last[2] < 0) own.halo_damping /= 2;
    const double halo =
        clamp(now.halo + own.damping * own.halo_damping * clamp(wanted, -0.8, 0.8), -0.3, 2.5);
    best = widths_for(precision, pull, halo - known.halo);
    move();
  }
};

/// A cell takes what the step leaves of its residuals, as far as they outweigh the prior's table.
struct StepTable : LearningStep {
  KOKKOS_FUNCTION void operator()(int at) const {
    const int shape = at / table_cells, cell = at % table_cells, row = cell / table_side;
    if (!is_learning(shape) || batch.shapes[shape].has_table == 0) return;
    const auto known = [&](int of) {
      return prior.tables[batch.shapes[of].prior * table_cells + cell];
    };
    const Modes<double> modes(cell_middle<double>(row), cell_middle<double>(cell % table_side));
    const double usual = 3e-4 + 0.5 * modes.terms.halo + 0.05 * modes.terms.gaussian;
    double sum = 0, weights = 1 / (usual * usual);
    for (int other = first_shape(shape); other < first_shape(shape) + batch.rules.shells; ++other) {
      const Evidence& e = evidence[other];
      const std::int64_t weight = batch.residuals[other].weights[cell];
      if (weight == 0 || e.misfit > linear_step) continue;
      const auto mode = modes.of(e, known(other));
      double rest = e.departures[cell] - e.scale * mode[0];
      for (int i = 0; i < shape_parameters; ++i)
        rest -= e.step[i] * (mode[i + 1] - e.scale_slopes[i] * mode[0]);
      const double say =
          say_of(other, shape) * static_cast<double>(weight) / Residuals::weight_scale;
      sum += say * rest;
      weights += say;
    }
    batch.tables[at] = static_cast<float>(known(shape) + sum / weights);
  }
};

struct SettleBlock : LearningStep {
  Sample sample;

  KOKKOS_FUNCTION void operator()(int block) const {
    BlockState& state = batch.blocks[block];
    if (state.is_learning == 0) return;
    const int shells = batch.rules.shells;
    double information = 0, step = 0;
    for (int shape = block * shells; shape < (block + 1) * shells; ++shape) {
      information += evidence[shape].information;
      // A step within the shell's own error is no reason to go on.
      const double error = 1 / core::sqrt(batch.shapes[shape].precision[1][1]);
      const Evidence& e = evidence[shape];
      const double own = prior.is_known ? e.misfit : max(e.misfit, step_size(e));
      step = max(step, own - min(error, linear_step / 2));
    }
    const double wanted = (prior.is_known ? 6 : 15) * batch.rules.enough();
    const bool needs_more = information < wanted && sample.share(block, shells - 1) < 1;
    if (needs_more)
      state.sample_factor *= static_cast<int>(1 + 1.5 * wanted / max(information, wanted / 16));
    state.is_learning = needs_more || step > (prior.is_known ? 0.06 : 0.015) ? 1 : 0;
    if (state.is_learning != 0) Kokkos::atomic_add(&batch.status->queues.learning_blocks, 1);
  }
};

void Learner::start(const ExecutionSpace& exec, const SliceBatch& batch, int blocks,
                    Span<const BlockRange> ranges, const Prior& prior) {
  const int shells = batch.rules.shells;
  launch_waves(
      "dekko::integrate::first_shapes", exec, blocks * shells, KOKKOS_LAMBDA(int shape) {
        const int block = shape / shells, shell = shape % shells;
        const BlockRange range = ranges[block];
        const bool is_filled = range.high >= 0;
        const double middle = is_filled ? range.low() + (shell + 0.5) / shells * range.width() : 0;
        const auto gap = [&](int i) { return core::abs(prior.shapes[i].resolution - middle); };
        int nearest = shell;
        for (int i = 0; i < shells; ++i) nearest = gap(i) < gap(nearest) ? i : nearest;
        for_each(table_cells, [&](int cell) {
          batch.tables[shape * table_cells + cell] = prior.tables[nearest * table_cells + cell];
        });
        once([&] {
          SpotShape& out = batch.shapes[shape] = prior.shapes[nearest];
          out.resolution = middle;
          out.references = 0;
          out.prior = nearest;
          if (shell == 0)
            batch.blocks[block] = {is_filled ? 1 : 0, prior.is_known ? 2 : 3, 0, 0, 0, 1};
        });
      });
}

void Learner::open_pass(const ExecutionSpace& exec, const SliceBatch& batch,
                        const FrameWindow& window) {
  const int blocks = window.n_blocks, bins = blocks * batch.ring_bins;
  const int cells = batch.is_learning ? blocks * batch.rules.shells * table_cells : 0;
  Kokkos::parallel_for(
      "dekko::integrate::open_pass", range_policy(exec, max(bins, cells)), KOKKOS_LAMBDA(int i) {
        if (i == 0) batch.status->queues = {};
        if (i < bins) batch.bins[i] = {};
        if (i < blocks) {
          BlockState& state = batch.blocks[i];
          state.slices = state.scatter = state.signed_slices = 0;
        }
        if (i >= cells) return;
        Residuals& stack = batch.residuals[i / table_cells];
        stack.sums[i % table_cells] = stack.weights[i % table_cells] = 0;
        if (i % table_cells == 0) stack.references = stack.radial_shares = 0;
      });
  if (!batch.is_learning) return;
  launch_runs<tuning::items_per_wave>("dekko::integrate::sample", exec, batch.slices,
                                      Sample{batch, window});
}

void Learner::step(const ExecutionSpace& exec, const SliceBatch& batch, const FrameWindow& window,
                   const Prior& prior, bool is_first) const {
  const int shapes = window.n_blocks * batch.rules.shells;
  const LearningStep common{batch, prior, evidence_.span(), is_first};
  launch_waves("dekko::integrate::weigh", exec, shapes, WeighResiduals{common});
  Kokkos::parallel_for("dekko::integrate::step_shapes", range_policy(exec, shapes),
                       StepShape{common});
  Kokkos::parallel_for("dekko::integrate::step_tables", range_policy(exec, shapes * table_cells),
                       StepTable{common});
  Kokkos::parallel_for("dekko::integrate::settle", range_policy(exec, window.n_blocks),
                       SettleBlock{common, {batch, window}});
}

}  // namespace dekko::bragg
