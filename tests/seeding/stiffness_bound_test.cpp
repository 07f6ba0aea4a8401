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

std::vector<int> ruled_out(const TripletCuts& cuts, const std::vector<ConformalPair>& on_host) {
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
          store_front(to + first, one_if(bound.rules_out(p.c, p.d)), live);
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

TEST(StiffnessBound, RulesOutAllThatAreClearlyBelowIt) {
  constexpr float diameter = 1400;
  core::RandomStream random(2, 0);
  std::vector<ConformalPair> pairs(5000);
  for (ConformalPair& pair : pairs)
    pair = pair_on_circle(random, (1 - 2 * random.below(2)) * 1.05 / diameter, 2 / diameter);
  EXPECT_EQ(ruled_out(cuts_of_diameter(diameter), pairs), std::vector(pairs.size(), 1));
}

}  // namespace
}  // namespace dekko::seeding
