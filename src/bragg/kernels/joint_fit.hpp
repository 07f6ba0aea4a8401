/// Fits a slice together with its nearest neighbours, on its own footprint (Leslie 1999). Each
/// slice solves a system of its own, so nothing depends on an order among them, and the variance
/// holds what the neighbours leave uncertain.
#pragma once

#include "bragg/kernels/footprint.hpp"

namespace dekko::bragg {

/// Normal equations of up to `most_neighbours` + 1 unknowns, by L D L^T.
class NormalEquations {
 public:
  using Vector = Kokkos::Array<double, most_neighbours + 1>;

  DEKKO_INLINE explicit NormalEquations(int n) : n_(n) {}
  /// Rows come in order, and `row` is filled up to the diagonal.
  DEKKO_INLINE void set_row(int i, Vector row) {
    const double whole = row[i];
    DEKKO_ROLLED
    for (int j = 0; j < i; ++j) {
      DEKKO_ROLLED
      for (int k = 0; k < j; ++k) row[j] -= row[k] * factors_[j][k];
      factors_[i][j] = row[j] / factors_[j][j];
      row[i] -= row[j] * factors_[i][j];
    }
    // The sums have 24 bits.
    factors_[i][i] = core::max(row[i], 1e-5 * whole);
    independence_ = factors_[i][i] / whole;
  }

  DEKKO_INLINE Vector solve(Vector x) const {
    DEKKO_ROLLED
    for (int i = 0; i < n_; ++i) {
      DEKKO_ROLLED
      for (int j = 0; j < i; ++j) x[i] -= factors_[i][j] * x[j];
    }
    DEKKO_ROLLED
    for (int i = n_ - 1; i >= 0; --i) {
      x[i] /= factors_[i][i];
      DEKKO_ROLLED
      for (int j = i + 1; j < n_; ++j) x[i] -= factors_[j][i] * x[j];
    }
    return x;
  }

  /// Of the last unknown: its variance, and the share of its information that the others leave.
  DEKKO_INLINE double variance() const { return 1 / factors_[n_ - 1][n_ - 1]; }
  DEKKO_INLINE double independence() const { return independence_; }

 private:
  int n_;
  Kokkos::Array<Vector, most_neighbours + 1> factors_;
  double independence_ = 1;
};

class JointFit {
 public:
  /// Chooses the neighbours, and marks the pixels near any further ones as unused.
  DEKKO_INLINE JointFit(const SliceBatch& batch, const Regions& regions, const Box& box,
                        const FootprintLists& lists)
      : batch_(batch), box_(box), lists_(lists) {
    regions.for_each_neighbour([&](int place) {
      Neighbour next{regions.distance_to(place), batch.sites[place].slice, place};
      DEKKO_ROLLED
      for (int i = 0; i < n_; ++i) {
        if (!next.precedes(neighbours_[i])) continue;
        const Neighbour later = neighbours_[i];
        neighbours_[i] = next;
        next = later;
      }
      if (n_ < most_neighbours) {
        neighbours_[n_++] = next;
      } else {
        leave_out(next.place);
      }
    });
  }

  /// The neighbours' counts in each pixel, once `solve` has taken them off the excess.
  DEKKO_INLINE Span<float> foreign_counts() const { return list(0); }

  /// The intensity is NaN if the neighbours could stand in for the slice.
  DEKKO_INLINE Fit solve(const FitStart& start) const {
    using namespace kernel;
    Vector in_sum = list_profiles(), counts{}, levels{};
    NormalEquations equations(n_ + 1);
    Fit fit{};
    // The first weights are from the pixels themselves, and the last are those without the slice.
    constexpr int rounds = 3;
    DEKKO_ROLLED
    for (int round = 0; round <= rounds; ++round) {
      weigh(start.variance, round == 0, counts, round < rounds ? n_ + 1 : n_);
      const Vector sums = set_up(equations, levels);
      const double lever = equations.solve(levels)[n_] / start.per_all;
      fit.blank_variance = equations.variance() / (double{start.per_all} * start.per_all) +
                           lever * lever * start.variance * start.lever;
      if (round == rounds) break;
      counts = equations.solve(sums);
      fit.intensity = counts[n_] / start.per_all;
      fit.variance = fit.blank_variance;
      fit.lever = lever;
      if (round < rounds - 1) continue;
      if (equations.independence() < 0.02) return {not_obtained(), not_obtained(), not_obtained()};
      // The sum is linear in the pixels: their own variance, less twice their covariance with what
      // is taken off, plus the variance of that.
      Vector foreign = in_sum;
      foreign[n_] = 0;
      const Vector spread = equations.solve(foreign);
      for (int i = 0; i <= n_; ++i) {
        fit.foreign_counts += foreign[i] * counts[i];
        fit.foreign_variance += (foreign[i] - 2 * in_sum[i]) * spread[i];
      }
      fit.foreign_variance += batch_.rules.gain * max(fit.foreign_counts, 0.);
    }
    for_each_step(lists_.n, [&](int first, Mask live) {
      const Floats others = model(counts, n_, first, live);
      store_front(foreign_counts() + first, others, live);
      store_front(lists_.excess + first, load(lists_.excess + first, live) - others, live);
    });
    sync_wave();
    return fit;
  }

 private:
  using Vector = NormalEquations::Vector;

  struct Neighbour {
    double distance;
    int slice, place;

    DEKKO_INLINE bool precedes(const Neighbour& other) const {
      return distance != other.distance ? distance < other.distance : slice < other.slice;
    }
  };

  DEKKO_INLINE Span<float> list(int i) const { return lists_.excess + (i + 1) * list_words(box_); }
  DEKKO_INLINE Span<float> weights() const { return list(0); }
  /// The slice's own comes last. All are 0 in the pixels that are not used.
  DEKKO_INLINE Span<float> profile(int i) const { return list(1 + i); }

  DEKKO_INLINE void leave_out(int place) const {
    const SpotProfile theirs(batch_, place, box_);
    kernel::for_each_step(lists_.n, [&](int first, Mask live) {
      const PixelCode code = lists_.code(first, live);
      const Mask is_near = theirs.offset(code.column(), code.row()).squared() < 16.F;
      kernel::store_front(lists_.codes + first, code.with(PixelCode::unused, is_near).bits, live);
    });
    kernel::sync_wave();
  }

  /// Returns each profile's sum over the summed pixels.
  DEKKO_INLINE Vector list_profiles() const {
    using namespace kernel;
    Vector in_sum{};
    const auto list_one = [&](int i, const auto& density) {
      in_sum[i] = striped_sums<1>(lists_.n, [&](int first, Mask live) {
        const PixelCode code = lists_.code(first, live);
        const Floats p =
            only_where(but(live, code.is(PixelCode::unused)), density(code, first, live));
        store_front(profile(i) + first, p, live);
        return Kokkos::Array<Floats, 1>{only_where(code.is(PixelCode::summed), p)};
      })[0];
    };
    DEKKO_ROLLED
    for (int i = 0; i < n_; ++i) {
      const SpotProfile theirs(batch_, neighbours_[i].place, box_);
      list_one(i, [&](const PixelCode& code, int /*first*/, Mask /*live*/) {
        const SpotProfile::Offset at = theirs.offset(code.column(), code.row());
        return theirs.density(at, at.squared() < 16.F);
      });
    }
    list_one(n_, [&](const PixelCode& /*code*/, int first, Mask live) {
      return load(lists_.profile + first, live);
    });
    sync_wave();
    return in_sum;
  }

  /// The counts that the first `spots` profiles give.
  DEKKO_INLINE Floats model(const Vector& counts, int spots, int first, Mask live) const {
    Floats sum{};
    DEKKO_ROLLED
    for (int i = 0; i < spots; ++i)
      sum += static_cast<float>(counts[i]) * kernel::load(profile(i) + first, live);
    return sum;
  }

  /// The weights are the background's variance over the pixel's.
  DEKKO_INLINE void weigh(double variance, bool by_pixels, const Vector& counts, int spots) const {
    using namespace kernel;
    const auto per_count = static_cast<float>(batch_.rules.gain / variance);
    for_each_step(lists_.n, [&](int first, Mask live) {
      const Floats signal = by_pixels ? max(load(lists_.excess + first, live), splat(0.F))
                                      : model(counts, spots, first, live);
      const Floats relative = max(1.F + per_count * signal, splat(0.5F));
      store_front(weights() + first, static_cast<float>(1 / variance) / relative, live);
    });
    sync_wave();
  }

  /// Returns the right-hand side for the pixels, and gives that for a level of 1.
  DEKKO_INLINE Vector set_up(NormalEquations& equations, Vector& levels) const {
    using namespace kernel;
    const double brightest = 1e7 * batch_.rules.gain;
    Vector sums{};
    DEKKO_ROLLED
    for (int i = 0; i <= n_; ++i) {
      const auto weighted = [&](int first, Mask live) {
        return load(profile(i) + first, live) * load(weights() + first, live);
      };
      const auto own = striped_sums<3>(lists_.n, [&](int first, Mask live) {
        const Floats w = weighted(first, live);
        return Kokkos::Array<Floats, 3>{w * load(profile(i) + first, live), w,
                                        w * load(lists_.excess + first, live)};
      });
      Vector row{};
      DEKKO_ROLLED
      for (int j = 0; j < i; ++j) {
        row[j] = striped_sums<1>(lists_.n, [&](int first, Mask live) {
          return Kokkos::Array<Floats, 1>{weighted(first, live) * load(profile(j) + first, live)};
        })[0];
      }
      // A neighbour may have next to nothing on these pixels.
      row[i] = own[0] + (i < n_ ? 1 / (brightest * brightest) : 1e-300);
      equations.set_row(i, row);
      levels[i] = own[1];
      sums[i] = own[2];
    }
    sync_wave();
    return sums;
  }

  const SliceBatch& batch_;
  Box box_;
  const FootprintLists& lists_;
  Kokkos::Array<Neighbour, most_neighbours> neighbours_;
  int n_ = 0;
};

}  // namespace dekko::bragg
