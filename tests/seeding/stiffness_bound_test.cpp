#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "kernel/launch.hpp"
#include "kernel/workspace.hpp"
#include "seeding/kernels/formulas.hpp"

namespace dekko::seeding {
namespace {

/// A bottom's u and v, and then a top's.
using ConformalPair = kernel::Quad<float>;

std::vector<int> ruled_out(const TripletCuts& cuts, const std::vector<ConformalPair>& on_host,
                           bool are_rough = false) {
  using namespace kernel;
  const ExecutionSpace exec;
  Workspace workspace(1 << 24);
  Buffer<ConformalPair> given(workspace, "pairs");
  Buffer<int> results(workspace, "results");
  const auto n = static_cast<int>(on_host.size());
  const Span<const ConformalPair> pairs = upload(exec, given, on_host);
  const Span<int> to = results.reserve(exec, n);
  launch_waves(
      "test", exec, 1, KOKKOS_LAMBDA(int) {
        for_each_step(n, [&](int first, Mask live) {
          const Quad<Floats> p = load_front(pairs + first, live);
          const Floats longest = sqrt(max(p.a * p.a + p.b * p.b, p.c * p.c + p.d * p.d));
          const StiffnessBound bound = StiffnessBound::of(cuts, p.a, p.b, longest);
          const Mask out = are_rough
                               ? bound.rules_out(p.c, p.d, bound.margin_for(reduce_max(longest)))
                               : bound.rules_out(p.c, p.d);
          store_front(to + first, one_if(out), live);
        });
      });
  std::vector<int> found;
  detail::copy_out(exec, found, view_of(to, n));
  exec.fence();
  return found;
}

/// On a circle through the middle of this signed inverse diameter, whose direction there is random.
ConformalPair pair_on_circle(core::RandomStream& random, double curvature, double nearest) {
  const double slope = std::tan(random.uniform(-1.3, 1.3));
  const auto v_at = [&](double u) {
    return static_cast<float>(curvature * std::hypot(1, slope) + slope * u);
  };
  const auto some_u = [&] { return static_cast<float>(nearest * std::exp(random.uniform(0, 4))); };
  const float bottom = -some_u(), top = random.below(4) == 0 ? -some_u() : some_u();
  return {bottom, v_at(bottom), top, v_at(top)};
}

TripletCuts cuts_of_diameter(float diameter) {
  TripletCuts cuts{};
  cuts.min_diameter2 = diameter * diameter;
  cuts.max_curvature = 1 / std::sqrt(cuts.min_diameter2);
  return cuts;
}

TEST(StiffnessBound, RulesOutOnlyPairsThatTheExactTestFindsBelowMinPt) {
  for (const float diameter : {30.F, 1400.F, 1e6F}) {
    const TripletCuts cuts = cuts_of_diameter(diameter);
    core::RandomStream random(1, 0);
    std::vector<ConformalPair> pairs(50000);
    for (ConformalPair& pair : pairs) {
      const double excess = random.uniform(-1, 1) * std::exp(random.uniform(-16, -2));
      pair = pair_on_circle(random, (1 - 2 * random.below(2)) * (1 + excess) / diameter,
                            std::exp(random.uniform(-2, 3)) / diameter);
    }
    const std::vector<int> found = ruled_out(cuts, pairs);
    int wrong = 0, out = 0;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      const Doublet<float> bottom{0, 0, pairs[i].a, pairs[i].b, 0};
      const Doublet<float> top{0, 0, pairs[i].c, pairs[i].d, 0};
      const bool is_below = judge(cuts, Scattering(cuts, 0.F), 0.F, bottom, top, 1.F).below_min_pt;
      out += found[i];
      wrong += is_below ? 0 : found[i];
    }
    EXPECT_EQ(wrong, 0) << diameter;
    EXPECT_GT(out, 1000) << diameter;
  }
}

TEST(StiffnessBound, WithItsMarginKeepsPairsOfMinPtWhateverTheRoughError) {
  constexpr float diameter = 1400;
  core::RandomStream random(4, 0);
  // Partners on the same side of the middle, and close to each other, are the most sensitive.
  std::vector<ConformalPair> pairs(20000);
  for (ConformalPair& pair : pairs) {
    const double slope = std::tan(random.uniform(-1.3, 1.3));
    const double bottom = -std::exp(random.uniform(2, 4)) / diameter;
    const double top = bottom * (1 + std::exp(random.uniform(-9, 0)));
    const auto v_at = [&](double u) { return std::hypot(1, slope) / diameter + slope * u; };
    const auto rough = [&](double value, double u) {
      return static_cast<float>(value +
                                random.uniform(-0.9, 0.9) * rough_error * std::hypot(u, v_at(u)));
    };
    pair = {rough(bottom, bottom), rough(v_at(bottom), bottom), rough(top, top),
            rough(v_at(top), top)};
  }
  const TripletCuts cuts = cuts_of_diameter(diameter);
  EXPECT_EQ(ruled_out(cuts, pairs, true), std::vector(pairs.size(), 0));
  EXPECT_NE(ruled_out(cuts, pairs, false), std::vector(pairs.size(), 0));
}

TEST(StiffnessBound, RulesOutAllThatAreClearlyBelowIt) {
  constexpr float diameter = 1400;
  core::RandomStream random(2, 0);
  std::vector<ConformalPair> pairs(5000);
  for (ConformalPair& pair : pairs)
    pair = pair_on_circle(random, (1 - 2 * random.below(2)) * 1.05 / diameter, 2 / diameter);
  EXPECT_EQ(ruled_out(cuts_of_diameter(diameter), pairs), std::vector(pairs.size(), 1));
}

/// For each partner, its rough cot theta, inverse length, u and v, and then the exact ones.
struct BothOffsets {
  Middle middle;
  Span<const kernel::Quad<float>> partners;
  Span<kernel::Quad<float>> results;
  int n;

  DEKKO_INLINE void operator()(int /*wave*/) const {
    using namespace kernel;
    for_each_step(n, [&](int first, Mask live) {
      const Quad<Floats> p = load_front(partners + first, live);
      const Position<Floats> at{p.a, p.b, p.c, p.d};
      const auto put = [&](int row, const Offset<Floats>& o) {
        store_front(results + row, Quad<Floats>{o.cot_theta, o.inverse_length, o.u(), o.v()}, live);
      };
      put(first, Offset<Floats>(Roughly{}, middle, at, top_side));
      put(n + first, Offset<Floats>(middle, at, top_side));
    });
  }
};

TEST(RoughOffset, KeepsTheErrorThatThePrefilterAssumes) {
  using kernel::Quad;
  constexpr int n = 1 << 15;
  const ExecutionSpace exec;
  core::RandomStream random(3, 0);
  for (const float r : {1e-3F, 33.F, 1e5F}) {
    const Middle middle({0.6F * r, -0.8F * r, 2 * r, r}, {});
    std::vector<Quad<float>> partners(n);
    for (Quad<float>& at : partners) {
      const double length = r * std::exp(random.uniform(-8, 8)), phi = random.uniform(-4, 4);
      at = {static_cast<float>(middle.at.x + length * std::cos(phi)),
            static_cast<float>(middle.at.y + length * std::sin(phi)),
            static_cast<float>(length * random.uniform(-30, 30)), 0};
    }
    kernel::Workspace workspace(1 << 24);
    kernel::Buffer<Quad<float>> given(workspace, "partners"), results(workspace, "results");
    kernel::launch_waves("test", exec, 1,
                         BothOffsets{middle, kernel::upload(exec, given, partners),
                                     results.reserve(exec, 2 * n), n});
    std::vector<Quad<float>> found;
    detail::copy_out(exec, found, kernel::view_of(results.span(), 2 * n));
    exec.fence();
    for (int i = 0; i < n; ++i) {
      const Quad<float>& rough = found[i];
      const Quad<float>& exact = found[n + i];
      ASSERT_NEAR(rough.a, exact.a, rough_error * std::abs(exact.a)) << r;
      ASSERT_NEAR(rough.b, exact.b, rough_error * exact.b) << r;
      ASSERT_NEAR(rough.c, exact.c, rough_error * exact.b) << r;
      ASSERT_NEAR(rough.d, exact.d, rough_error * exact.b) << r;
    }
  }
}

}  // namespace
}  // namespace dekko::seeding
