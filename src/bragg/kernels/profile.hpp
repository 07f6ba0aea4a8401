/// The profile of a spot. At the distance q^(1/2) from its centre, in widths, it is a polynomial of
/// u = exp(-q/6): the Gaussian is u^3, a core of 3/4 of its variance u^4, and a halo of 3 times its
/// variance u. All mixtures have the same second moments. A table adds what this form lacks.
#pragma once

#include "bragg/kernels/regions.hpp"

namespace dekko::bragg {

/// The terms of the density, each of which has the integral that is named.
template <class Real>
struct RadialTerms {
  static constexpr double per_turn = 0.15915494309189535;

  DEKKO_INLINE explicit RadialTerms(const Real& u)
      : gaussian(per_turn * u * u * u), core(32. / 27 * u * gaussian), halo(per_turn / 27 * u) {}

  /// What a unit of the parameter `halo` adds.
  DEKKO_INLINE Real tails() const { return core + halo - gaussian; }
  DEKKO_INLINE Real density(double weight) const { return gaussian + weight * tails(); }
  /// -2 d density / dq.
  DEKKO_INLINE Real fall(double weight) const {
    return gaussian + weight * (4. / 3 * core + 1. / 3 * halo - gaussian);
  }

  Real gaussian;  ///< 1
  Real core;      ///< 8/9
  Real halo;      ///< 1/9
};

/// For -87 <= x <= 0, within 1.3 ulp.
DEKKO_INLINE Floats exp_of_negative(Floats x) {
  const Floats n = core::floor(1.44269504F * x + 0.5F);
  const Floats y = (x - 0.693359375F * n) + 2.12194440e-4F * n;
  const Floats tail = 1.F / 24 + y * (1.F / 120 + y * (1.F / 720 + y * (1.F / 5040)));
  const Floats series = 1.F + y * (1.F + y * (0.5F + y * (1.F / 6 + y * tail)));
  return series * core::bit_cast<Floats>((kernel::to_int(n) + 127) << 23);
}

/// One slice's profile at the pixels of a box.
class SpotProfile {
 public:
  /// From the centre, in widths along and across the radius.
  struct Offset {
    Floats r, t;

    DEKKO_INLINE Floats squared() const { return r * r + t * t; }
    DEKKO_INLINE Ints cell() const { return table_cell(r, t); }
  };

  DEKKO_INLINE SpotProfile(const SliceBatch& batch, int place, const Box& box) {
    const Site& site = batch.sites[place];
    const Stencil& stencil = batch.stencils[place];
    const SpotShape& shape = batch.shapes[batch.shape_of(site)];
    x_ = static_cast<float>(site.x - box.left);
    y_ = static_cast<float>(site.y - box.top);
    rx_ = static_cast<float>(site.ux * stencil.per_sigma_r);
    ry_ = static_cast<float>(site.uy * stencil.per_sigma_r);
    tx_ = static_cast<float>(site.uy * stencil.per_sigma_t);
    ty_ = static_cast<float>(site.ux * stencil.per_sigma_t);
    const RadialTerms<double> peak(1);
    gaussian_ = static_cast<float>((1 - shape.halo) * peak.gaussian);
    core_ = static_cast<float>(shape.halo * peak.core);
    halo_ = static_cast<float>(shape.halo * peak.halo);
    table_ = kernel::subspan(batch.tables, batch.shape_of(site) * table_cells, table_cells);
    has_table_ = shape.has_table != 0;
  }

  DEKKO_INLINE bool has_table() const { return has_table_; }
  DEKKO_INLINE Floats dx(Ints column) const { return kernel::to_float(column) - x_; }
  DEKKO_INLINE Floats dy(Ints row) const { return kernel::to_float(row) - y_; }
  DEKKO_INLINE Offset offset(Ints column, Ints row) const {
    const Floats x = dx(column), y = dy(row);
    return {x * rx_ + y * ry_, y * ty_ - x * tx_};
  }

  /// For each square width. The table holds only `in_footprint`.
  DEKKO_INLINE Floats density(const Offset& at, Mask in_footprint) const {
    // Further out, squares of the density would be denormal.
    const Floats u =
        exp_of_negative(kernel::at_most(at.squared(), kernel::splat(72.F)) * (-1.F / 6));
    Floats p = u * (halo_ + u * u * (gaussian_ + u * core_));
    if (has_table_)
      p += kernel::blend(in_footprint, kernel::gather(table_, at.cell()), kernel::splat(0.F));
    return kernel::at_least(p, kernel::splat(1e-16F));
  }

 private:
  float x_, y_, rx_, ry_, tx_, ty_, gaussian_, core_, halo_;
  Span<const float> table_;
  bool has_table_;
};

}  // namespace dekko::bragg
