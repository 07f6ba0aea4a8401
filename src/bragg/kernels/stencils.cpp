#include "bragg/kernels/passes.hpp"
#include "bragg/kernels/regions.hpp"

namespace dekko::bragg {

using namespace kernel;

/// An ellipse of half-axes a along the radius and b across it. A circle comes out exact.
struct Outline {
  DEKKO_INLINE Outline(const Site& site, double a, double b) : site(site) {
    const double excess = a * a - b * b;
    const double height2 = b * b + excess * site.uy * site.uy;
    ellipse = {height2, excess * site.ux * site.uy / height2, a * b / height2};
    width2 = b * b + excess * site.ux * site.ux;
  }

  DEKKO_INLINE Box box() const {
    constexpr double rounding = 1e-9;
    const double dx = core::sqrt(width2) + rounding, dy = core::sqrt(ellipse.height2) + rounding;
    const auto after = [](double position) { return static_cast<int>(core::floor(position)) + 1; };
    return {after(site.x - dx), after(site.y - dy), after(site.x + dx), after(site.y + dy)};
  }

  const Site& site;
  Ellipse ellipse;
  double width2;
};

DEKKO_INLINE Stencil stencil_of(const Site& site, const SpotShape& shape, const Rules& rules) {
  const double sigma_r = core::sqrt(shape.radial + site.streak);
  const double sigma_t = core::sqrt(shape.tangential);
  // A halo adds to the widths with counts that lie beyond the footprint, and are not worth its
  // noise.
  const double sigmas = rules.footprint_sigmas * (1 - 0.03 * shape.halo);
  const double fit_a = clamp(sigmas * sigma_r, rules.r1, rules.max_radius);
  const double fit_b = clamp(sigmas * sigma_t, rules.r1, rules.max_radius);
  const double a = rules.measured ? fit_a : rules.r1, b = rules.measured ? fit_b : rules.r1;
  const Outline signal(site, a, b);
  const Outline inside(site, a + rules.ring_gap, b + rules.ring_gap);
  const Outline outside(site, a + rules.ring_end, b + rules.ring_end);
  Stencil stencil{signal.ellipse,
                  inside.ellipse,
                  outside.ellipse,
                  signal.ellipse,
                  1 / a,
                  1 / b,
                  1 / sigma_r,
                  1 / sigma_t,
                  0,
                  0,
                  signal.box(),
                  outside.box(),
                  signal.box(),
                  sigmas * max(sigma_r, sigma_t) > rules.max_radius ? flag::capped : 0};
  const double per_ux = 1 / (core::abs(site.ux) > 1e-4 ? site.ux : 1e-4);
  stencil.band_half = band_reach(stencil) * core::abs(per_ux);
  stencil.band_slope = -site.uy * per_ux;
  if (!rules.measured) {
    const Outline fit(site, fit_a, fit_b);
    stencil.fit = fit.ellipse;
    stencil.fit_box = fit.box();
  }
  return stencil;
}

void shape_stencils(const ExecutionSpace& exec, const SliceBatch& batch) {
  Kokkos::parallel_for(
      "dekko::integrate::stencils", range_policy(exec, batch.slices), KOKKOS_LAMBDA(int place) {
        const Site& site = batch.sites[place];
        if (batch.is_learning && batch.blocks[site.block].is_learning == 0) return;
        const Stencil stencil = stencil_of(site, batch.shapes[batch.shape_of(site)], batch.rules);
        batch.stencils[place] = stencil;
        const Box& box = stencil.signal_box;
        batch.lefts[place] = box.left;
        batch.tops[place] = box.top;
        batch.rights[place] = box.right;
        batch.bottoms[place] = box.bottom;
        StencilNeeds& most = batch.status->needs;
        raise_to(&most.reach, box.height() / 2 + 1);
        raise_to(&most.sum_words, Regions::words(stencil.ring_box));
        raise_to(&most.background_words, scratch_words(stencil.ring_box, background_lists));
        raise_to(&most.fit_words, scratch_words(stencil.fit_box, fit_lists));
        raise_to(&most.joint_words, scratch_words(stencil.fit_box, joint_lists));
      });
}

}  // namespace dekko::bragg
