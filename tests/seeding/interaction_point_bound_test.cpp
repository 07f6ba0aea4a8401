#include "seeding/kernels/interaction_point_bound.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "kernel/launch.hpp"
#include "kernel/workspace.hpp"

namespace dekko::seeding {
namespace {

/// What becomes of a partner.
enum BoundOutcome : int { bound_is_unsure, both_keep, both_drop, bound_is_wrong };

struct BothVerdicts {
  TripletCuts cuts;
  Middle middle;
  float side;
  Span<const kernel::Quad<float>> partners;
  Span<int> outcomes;
  int n;

  DEKKO_INLINE void operator()(int /*wave*/) const {
    using namespace kernel;
    const InteractionPointBound bound(cuts, middle, side);
    for_each_step(n, [&](int first, Mask live) {
      const Quad<Floats> p = load_front(partners + first, live);
      const Position<Floats> at{p.a, p.b, p.c, p.d};
      const InteractionPointBound::Verdict rough =
          bound(Offset<Floats>(Roughly{}, middle, at, side));
      const Ints exact = one_if(misses_interaction_point(
          cuts, middle, Offset<Floats>(middle, at, side), splat(side), splat(cuts.min_diameter2)));
      const Ints if_sure =
          select(one_if(rough.misses) == exact, exact + int{both_keep}, splat(+bound_is_wrong));
      store_front(outcomes + first, select(rough.is_sure, if_sure, splat(+bound_is_unsure)), live);
    });
  }
};

struct BoundScene {
  float r, impact, diameter, side;

  Middle middle() const { return {{0.6F * r, -0.8F * r, 0, r}, {}}; }

  /// The partner at this place in the conformal plane.
  kernel::Quad<float> partner(double u, double v) const {
    const double along = u / (u * u + v * v), across = v / (u * u + v * v);
    const Position<float> m = middle().at;
    return {static_cast<float>(m.x + 0.6 * along + 0.8 * across),
            static_cast<float>(m.y - 0.8 * along + 0.6 * across), 0, 0};
  }

  /// On a line from the edge of the beam spot whose distance from the origin is the largest
  /// curvature times 1 + excess.
  kernel::Quad<float> partner_at_cut(core::RandomStream& random, double excess) const {
    const double edge_u = -1. / r, edge_v = -side * impact * edge_u * edge_u;
    const double sine = std::min((1 + excess) / diameter / std::hypot(edge_u, edge_v), 1.);
    const double angle = std::atan2(-edge_v, -edge_u) + side * std::asin(sine);
    const double way =
        (side > 0 ? 1 + std::exp(random.uniform(-2, 3)) : -std::exp(random.uniform(-1, 3))) / r;
    return partner(edge_u + way * std::cos(angle),
                   (1 - 2 * random.below(2)) * (edge_v + way * std::sin(angle)));
  }

  /// How many partners have each BoundOutcome.
  std::vector<int> tally(const std::vector<kernel::Quad<float>>& partners) const {
    const ExecutionSpace exec;
    const auto n = static_cast<int>(partners.size());
    kernel::Workspace workspace(1 << 24);
    kernel::Buffer<kernel::Quad<float>> given(workspace, "partners");
    kernel::Buffer<int> outcomes(workspace, "outcomes");
    TripletCuts cuts{};
    cuts.impact_max = impact;
    cuts.min_diameter2 = diameter * diameter;
    kernel::launch_waves("test", exec, 1,
                         BothVerdicts{cuts, middle(), side, kernel::upload(exec, given, partners),
                                      outcomes.reserve(exec, n), n});
    std::vector<int> found, counts(bound_is_wrong + 1);
    detail::copy_out(exec, found, kernel::view_of(outcomes.span(), n));
    exec.fence();
    for (const int outcome : found) ++counts[outcome];
    return counts;
  }
};

TEST(InteractionPointBound, IsRightWhereverItIsSure) {
  core::RandomStream random(5, 0);
  for (const float r : {1e-6F, 2e-3F, 33.F, 400.F, 9e5F, 1e12F}) {
    for (const float impact : {0.F, 0.05F * r, 3 * r, core::float_infinity}) {
      for (const float diameter : {0.5F * r, 3 * r, 100 * r, 1e5F * r}) {
        for (const float side : {top_side, bottom_side}) {
          const BoundScene scene{r, impact, diameter, side};
          std::vector<kernel::Quad<float>> partners;
          for (int i = 0; i < 2000; ++i) {
            const auto any_size = [&](double least, double most) {
              return random.uniform(-1, 1) * std::exp(random.uniform(least, most));
            };
            partners.push_back(scene.partner_at_cut(random, any_size(-16, 0)));
            partners.push_back(scene.partner(any_size(-40, 20) / r, any_size(-40, 20) / r));
            // Here the exact test divides by 0, or nearly.
            partners.push_back(scene.partner(-1. / r, any_size(-8, 4) / r));
          }
          EXPECT_EQ(scene.tally(partners)[bound_is_wrong], 0)
              << r << " " << impact << " " << diameter << " " << side;
        }
      }
    }
  }
}

TEST(InteractionPointBound, IsSureOfPartnersThatAreClearOfTheCut) {
  constexpr int n = 2000;
  core::RandomStream random(6, 0);
  for (const float side : {top_side, bottom_side}) {
    const BoundScene scene{70, 2, 3000, side};
    for (const double excess : {-0.05, 0.05}) {
      std::vector<kernel::Quad<float>> partners(n);
      for (auto& partner : partners) partner = scene.partner_at_cut(random, excess);
      EXPECT_EQ(scene.tally(partners)[excess < 0 ? both_keep : both_drop], n) << side;
    }
  }
}

TEST(InteractionPointBound, IsUnsureOfAPartnerAboveTheMiddle) {
  const BoundScene scene{70, 2, 3000, top_side};
  const Position<float> m = scene.middle().at;
  EXPECT_EQ(scene.tally({{m.x, m.y, 10, m.r}})[bound_is_unsure], 1);
}

}  // namespace
}  // namespace dekko::seeding
