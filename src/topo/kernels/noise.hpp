/// A cell's sigma, which for two Gaussians depends on its energy.
#pragma once

#include "core/special_functions.hpp"
#include "topo/kernels/detector.hpp"

namespace dekko::topo {

/// The significance, in one Gaussian, of the tail that two have beyond `size`. `Real` is a double
/// or lanes.
template <class Real>
DEKKO_INLINE Real equivalent_significance(Real size, Real sigma1, Real sigma2, Real ratio) {
  using core::select;
  using Truth = decltype(size < size);
  constexpr double root_two = 1.4142135623730951;
  const Truth is_mixed = !((ratio == 0) | (sigma2 == 0));
  const Real x1 = size / sigma1, x2 = size / select(is_mixed, sigma2, sigma1);
  const Real least = core::min(x1, x2), most = core::max(x1, x2);
  const Real z = select(least > 7.5, least, most);
  const Truth is_between = is_mixed & !((least > 7.5) | (most < 0.9));
  if (!kernel::any_in_block(is_between)) return z;
  const Real second = ratio * sigma2;
  const Real mixed =
      sigma1 * core::erf(x1 / root_two) + core::abs(second) * core::erf(core::abs(x2) / root_two);
  return select(is_between, root_two * core::inverse_erf(mixed / (sigma1 + second)), z);
}

/// With pile-up. For a float or lanes.
template <class F>
DEKKO_INLINE F sigma_from(F energy, F significance, F pileup) {
  const F width = core::select(energy == 0.F, F{}, core::abs(energy) / significance);
  return core::sqrt(width * width + pileup * pileup);
}

DEKKO_INLINE float sigma_of(const DetectorView& detector, int cell, int gain, float energy) {
  const int row = gain * detector.cells + cell;
  const float plain = detector.plain_sigma[row];
  if (plain > 0) return plain;
  const TwoGaussians two =
      detector.two_gaussians != nullptr ? detector.two_gaussians[row] : TwoGaussians{};
  if (!(two.sigma1 > 0)) return detector.sigma[row];
  const auto z =
      equivalent_significance<double>(core::abs(energy), two.sigma1, two.sigma2, two.ratio);
  return sigma_from(energy, static_cast<float>(z), two.pileup);
}

/// Wave code: the same in the live lanes, and 0 in the others.
DEKKO_INLINE kernel::Floats sigmas_of(const DetectorView& detector, kernel::Ints cell,
                                      kernel::Ints gain, kernel::Floats energy, kernel::Mask live) {
  using namespace kernel;
  const Ints row = gain * detector.cells + cell;
  const Floats plain = gather(detector.plain_sigma, row);
  const Mask odd = but(live, plain > 0.F);
  Floats sigma = blend(live, plain, Floats{});
  if (!any(odd)) return sigma;
  Mask has_two{};
  if (detector.two_gaussians != nullptr) {
    const Quad<Floats> two = gather_words(detector.two_gaussians, only(odd, row));
    has_two = odd & (two.a > 0.F);
    const auto widened = [&](Floats x) { return to_double(blend(has_two, x, splat(1.F))); };
    // The other lanes get a size that needs no error function.
    const Doubles size = to_double(blend(has_two, abs(energy), splat(0.5F)));
    const Doubles z = equivalent_significance(size, widened(two.a), widened(two.b), widened(two.c));
    sigma = blend(has_two, sigma_from(energy, to_float(z), two.d), sigma);
  }
  return replace_where(
      but(odd, has_two), sigma, [&](int own) { return detector.sigma[own]; }, row);
}

}  // namespace dekko::topo
