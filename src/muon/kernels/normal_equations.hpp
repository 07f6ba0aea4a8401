#pragma once

#include "dekko/core/math.hpp"

namespace dekko::muon {

/// H and G of a Gauss-Newton step in N parameters, solved as H = L D Lt. Eigen's decompositions do
/// not run on a device, nor on a block of lanes. All loops have fixed bounds, so the entries stay
/// in registers.
// NOLINTBEGIN(modernize-avoid-c-arrays)
template <int N, class Real = double>
class NormalEquations {
 public:
  /// The last parameter is t0, which costs nothing unless it is fitted.
  DEKKO_INLINE explicit NormalEquations(bool fits_t0) : fits_t0_(fits_t0) {}

  /// A row whose derivatives are 0 from parameter `Used` on.
  template <int Used = N>
  DEKKO_INLINE void add(const Real (&by)[N], const Real& residual, const Real& weight) {
    for (int i = 0; i < Used; ++i) add_to_row(i, by, residual, weight);
  }

  /// The part of `add` that belongs to parameter i.
  DEKKO_INLINE void add_to_row(int i, const Real (&by)[N], const Real& residual,
                               const Real& weight) {
    const Real weighted = by[i] * weight;
    g_[i] = g_[i] - weighted * residual;
    for (int j = 0; j < N; ++j) {
      if (j <= i) h_[i][j] = h_[i][j] + weighted * by[j];
    }
  }

  DEKKO_INLINE void add_to_diagonal(int i, double value) { h_[i][i] = h_[i][i] + value; }

  /// Gives parameter i no step, and no correlation with the others.
  DEKKO_INLINE void freeze(int i) {
    g_[i] = 0;
    for (int j = 0; j < N; ++j) (j < i ? h_[i][j] : h_[j][i]) = j == i ? 1 : 0;
  }

  /// Leaves L below the diagonal and 1 / D on it. False if H is singular.
  DEKKO_INLINE auto factor() {
    auto regular = h_[0][0] > 0.;
    for (int i = 0; i < N; ++i) {
      if (is_left_out(i)) break;
      Real scaled[N] = {};
      Real pivot = h_[i][i];
      for (int j = 0; j < i; ++j) {
        scaled[j] = h_[i][j];
        for (int k = 0; k < j; ++k) scaled[j] = scaled[j] - scaled[k] * h_[j][k];
        h_[i][j] = scaled[j] * h_[j][j];
        pivot = pivot - scaled[j] * h_[i][j];
      }
      regular = regular & (pivot > 1e-12 * h_[i][i]);
      h_[i][i] = 1 / pivot;
    }
    return regular;
  }

  /// After `factor`. Returns step . G.
  DEKKO_INLINE Real solve(Real (&step)[N]) const {
    for (int i = 0; i < N; ++i) step[i] = g_[i];
    substitute(step);
    Real decrease = 0;
    for (int i = 0; i < N; ++i) {
      if (!is_left_out(i)) decrease = decrease + step[i] * g_[i];
    }
    return decrease;
  }

  /// After `factor`: replaces x by H^-1 x.
  DEKKO_INLINE void substitute(Real (&x)[N]) const {
    for (int i = 0; i < N; ++i) {
      if (is_left_out(i)) break;
      for (int j = 0; j < i; ++j) x[i] = x[i] - h_[i][j] * x[j];
    }
    for (int i = N - 1; i >= 0; --i) {
      if (is_left_out(i)) continue;
      x[i] = x[i] * h_[i][i];
      for (int j = i + 1; j < N; ++j) {
        if (!is_left_out(j)) x[i] = x[i] - h_[j][i] * x[j];
      }
    }
  }

 private:
  DEKKO_INLINE bool is_left_out(int i) const { return i == N - 1 && !fits_t0_; }

  bool fits_t0_;
  Real h_[N][N] = {};  ///< The lower triangle.
  Real g_[N] = {};
};
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace dekko::muon
