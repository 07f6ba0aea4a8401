/// The sums over a cluster's members from which its moments follow.
#pragma once

#include "topo/kernels/axis.hpp"
#include "topo/kernels/final_group.hpp"
#include "topo/kernels/noise.hpp"

namespace dekko::topo {

using kernel::Doubles;
using kernel::Ints;
using kernel::Mask;
using kernel::Totals;

/// An active member by its v; at equal v the higher cell is hotter. `Real` is a double or lanes.
template <class Real>
struct Hot {
  Real v = 0;
  Real member = -1;

  DEKKO_INLINE auto above(const Hot& other) const {
    return (v > other.v) | ((v == other.v) & (member > other.member));
  }
  template <class Condition>
  DEKKO_INLINE void take_if(Condition condition, const Hot& other) {
    v = core::select(condition, other.v, v);
    member = core::select(condition, other.member, member);
  }
};

/// The members' extremes, which no order of visiting changes.
template <class Real>
struct Extremes {
  Hot<Real> hottest;
  Hot<Real> second;
  Real significance = 0;
  Real sampling = -1;

  DEKKO_INLINE void add_hot(const Hot<Real>& hot) {
    const auto leads = hot.above(hottest);
    second.take_if(hot.above(second), hot);
    second.take_if(leads, hottest);
    hottest.take_if(leads, hot);
  }
  DEKKO_INLINE void add_significance(Real s, Real of_sampling) {
    const Real size = core::abs(s);
    const Real best = core::abs(significance);
    const auto wins_tie =
        (of_sampling > sampling) | ((of_sampling == sampling) & (s > significance));
    const auto wins = (size > best) | ((size == best) & wins_tie);
    significance = core::select(wins, s, significance);
    sampling = core::select(wins, of_sampling, sampling);
  }
  DEKKO_INLINE void merge(const Extremes& other) {
    add_hot(other.hottest);
    add_hot(other.second);
    add_significance(other.significance, other.sampling);
  }
};

/// Over all lanes, uniform.
DEKKO_INLINE Extremes<double> merged(const Extremes<Doubles>& lanes) {
  using kernel::highest, kernel::of_first;
  const auto hottest_of = [](const Hot<Doubles>& hot) {
    return highest(kernel::to_int(hot.member) + 1, highest(core::abs(hot.v), kernel::all_lanes()));
  };
  const Mask first = hottest_of(lanes.hottest);
  Hot<Doubles> rest = lanes.hottest;
  rest.take_if(kernel::lane_index() == kernel::lowest_bit(kernel::ballot(first)), lanes.second);
  const Mask second = hottest_of(rest);
  Mask wins = highest(core::abs(lanes.significance), kernel::all_lanes());
  wins = highest(kernel::to_int(lanes.sampling) + 1, wins);
  wins = highest(kernel::one_if(kernel::as_mask(lanes.significance > 0.)), wins);
  return {{of_first(lanes.hottest.v, first), of_first(lanes.hottest.member, first)},
          {of_first(rest.v, second), of_first(rest.member, second)},
          of_first(lanes.significance, wins),
          of_first(lanes.sampling, wins)};
}

/// The terms of the passes over a cluster's members.
namespace first {
enum { v, v2, active, x, y, z, eta, phi, em, px, py, pz, dense_v, density, density2, terms };
}
namespace reading {
enum { variance, bad_cells, bad_energy, time_weight, time, terms };
}
namespace second {
enum { xx, yy, zz, xy, xz, yz, terms };
}
namespace third {
enum { r2, lambda2, hot_r2, hot_lambda2, cool_r2, cool_lambda2, terms };
}

struct SignalSums {
  Totals<reading::terms> totals;
  Extremes<double> extremes;
  double time_spread;
};

DEKKO_INLINE Vector centre_of(const Totals<first::terms>& sums) {
  const double w = sums[first::v];
  return {ratio(sums[first::x], w), ratio(sums[first::y], w), ratio(sums[first::z], w)};
}

/// One cluster's passes, as the wave code of a Team or of OneWave.
template <class Waves>
class Shower {
 public:
  DEKKO_INLINE Shower(const FinalGroup& cluster, const Waves& team)
      : c_(cluster), team_(team), detector_(cluster.all.detector), batch_(cluster.all.batch) {}

  struct Place {
    Doubles v;
    VectorLanes at;
  };

  DEKKO_INLINE Totals<first::terms> first_pass(kernel::KeptSteps<Place>& places) const {
    using core::select;
    const double lead_phi = c_.lead_phi();
    return kernel::ordered_sum<first::terms>(team_, c_.n, [&](auto& sum, Ints i, Mask live) {
      const MemberLanes member(c_.members, i, live);
      const PositionLanes at(detector_.positions, member.cell);
      const AddressLanes address(detector_.addresses, member.cell);
      const Doubles v = active_v_of(member);
      places.keep({v, at});
      const Doubles length = core::sqrt(at.dot(at));
      const Doubles per_length = kernel::quotient_where(length > 0., v, length);
      const Doubles density = kernel::quotient_where(at.volume > 0., v, at.volume);
      sum.add(first::v, v);
      sum.add(first::v2, v * v);
      sum.add(first::active, select(v > 0., Doubles(1), Doubles(0)));
      sum.add(first::x, v * at.x);
      sum.add(first::y, v * at.y);
      sum.add(first::z, v * at.z);
      sum.add(first::eta, v * address.eta);
      sum.add(first::phi, v * phi_near(address.phi, lead_phi));
      sum.add(first::em, v * one_where((address.traits & +flag::electromagnetic) != 0));
      sum.add(first::px, per_length * at.x);
      sum.add(first::py, per_length * at.y);
      sum.add(first::pz, per_length * at.z);
      sum.add(first::dense_v, select(at.volume > 0., v, Doubles(0)));
      sum.add(first::density, v * density);
      sum.add(first::density2, v * density * density);
    });
  }

  DEKKO_INLINE Totals<second::terms> second_pass(const Vector& centre,
                                                 kernel::KeptSteps<Place>& places) const {
    return kernel::ordered_sum<second::terms, kernel::SumLoop::unrolled>(
        team_, c_.n, [&](auto& sum, Ints i, Mask live) {
          const auto [v, at] =
              places.next_or([&]() DEKKO_INLINE_LAMBDA { return place_of(i, live); });
          const VectorLanes from_centre = offset_of(at, centre);
          const VectorLanes d{v * from_centre.x, v * from_centre.y, v * from_centre.z};
          sum.add(second::xx, d.x * d.x);
          sum.add(second::yy, d.y * d.y);
          sum.add(second::zz, d.z * d.z);
          sum.add(second::xy, d.x * d.y);
          sum.add(second::xz, d.x * d.z);
          sum.add(second::yz, d.y * d.z);
        });
  }

  DEKKO_INLINE SignalSums signal_pass() const {
    Extremes<Doubles> lanes;
    kernel::KeptSteps<Timing> timings;
    const auto totals =
        kernel::ordered_sum<reading::terms>(team_, c_.n, [&](auto& sum, Ints i, Mask live) {
          const MemberLanes member(c_.members, i, live);
          const AddressLanes address(detector_.addresses, member.cell);
          const Ints row = c_.row_of(member.cell);
          const Ints bits = batch_.status_of(row);
          const Doubles time = time_of(row);
          const Doubles v = c_.v_of(member.share());
          const Doubles sigma = kernel::to_double(
              sigmas_of(detector_, member.cell, batch_.gain_of(row), member.energy, live));
          const Doubles weight = time_weight(member, bits, address.traits);
          timings.keep({weight, time});
          const Doubles bad = one_where(live & ((bits & +status::bad) != 0));
          sum.add(reading::variance, sigma * sigma);
          sum.add(reading::bad_cells, bad);
          sum.add(reading::bad_energy, bad * v);
          sum.add(reading::time_weight, weight);
          sum.add(reading::time, weight * time);
          // An inactive member may come second for want of another, but then weighs nothing.
          lanes.add_hot({v, kernel::to_double(i)});
          lanes.add_significance(kernel::quotient_where(sigma > 0., v, sigma) + 0.,
                                 kernel::to_double(address.sampling));
        });
    const double weight = totals[reading::time_weight];
    return {totals, kernel::merge_waves(team_, merged(lanes)),
            weight == 0 ? 0 : time_spread(totals[reading::time] / weight, timings)};
  }

  DEKKO_INLINE Totals<third::terms> third_pass(const Vector& centre, const Vector& direction,
                                               const Extremes<double>& extremes) const {
    const VectorLanes axis{direction[0], direction[1], direction[2]};
    const auto hottest = static_cast<int>(extremes.hottest.member);
    const auto second_hottest = static_cast<int>(extremes.second.member);
    const double least_r = c_.all.cuts.min_r_lateral;
    return kernel::ordered_sum<third::terms, kernel::SumLoop::unrolled>(
        team_, c_.n, [&](auto& sum, Ints i, Mask live) {
          const auto [v, at] = place_of(i, live);
          const VectorLanes d = offset_of(at, centre);
          const VectorLanes across = d.cross(axis);
          const Doubles lambda = d.dot(axis);
          const Doubles r2 = across.dot(across);
          const Doubles along = core::max(lambda, Doubles(c_.all.cuts.min_l_longitudinal));
          const Doubles hot_v = v * one_where((i == hottest) | (i == second_hottest));
          const Doubles cool_v = v - hot_v;
          sum.add(third::r2, v * r2);
          sum.add(third::lambda2, v * lambda * lambda);
          sum.add(third::hot_r2, hot_v * core::max(r2, Doubles(least_r * least_r)));
          sum.add(third::hot_lambda2, hot_v * along * along);
          sum.add(third::cool_r2, cool_v * r2);
          sum.add(third::cool_lambda2, cool_v * lambda * lambda);
        });
  }

 private:
  struct Timing {
    Doubles weight, time;
  };

  DEKKO_INLINE static Doubles one_where(Mask mask) {
    return kernel::to_double(kernel::one_if(mask));
  }

  /// v, or 0 if the member is not active.
  DEKKO_INLINE Doubles active_v_of(const MemberLanes& member) const {
    return core::max(c_.v_of(member.share()), Doubles(0));
  }

  DEKKO_INLINE Place place_of(Ints i, Mask live) const {
    const MemberLanes member(c_.members, i, live);
    return {active_v_of(member), PositionLanes(detector_.positions, member.cell)};
  }

  DEKKO_INLINE static VectorLanes offset_of(const VectorLanes& at, const Vector& centre) {
    return {at.x - centre[0], at.y - centre[1], at.z - centre[2]};
  }

  /// (wE)^2, or 0 for a member without a usable time.
  DEKKO_INLINE static Doubles time_weight(const MemberLanes& member, Ints bits, Ints traits) {
    const Mask usable =
        ((bits & +status::timed) | (traits & +flag::time_unusable)) == +status::timed;
    return member.share() * member.share() * one_where(usable);
  }
  DEKKO_INLINE Doubles time_of(Ints row) const {
    return batch_.in.time != nullptr ? kernel::to_double(kernel::gather(batch_.in.time, row))
                                     : Doubles(0);
  }

  DEKKO_INLINE double time_spread(double mean, kernel::KeptSteps<Timing>& timings) const {
    return kernel::ordered_sum<1, kernel::SumLoop::unrolled>(
        team_, c_.n, [&](auto& sum, Ints i, Mask live) {
          const auto [weight, time] = timings.next_or([&]() DEKKO_INLINE_LAMBDA {
            const MemberLanes member(c_.members, i, live);
            const Ints row = c_.row_of(member.cell);
            const Ints traits = AddressLanes(detector_.addresses, member.cell).traits;
            return Timing{time_weight(member, batch_.status_of(row), traits), time_of(row)};
          });
          const Doubles delay = time - mean;
          sum.add(0, weight * delay * delay);
        })[0];
  }

  const FinalGroup& c_;
  const Waves& team_;
  const DetectorView& detector_;
  const BatchView& batch_;
};

}  // namespace dekko::topo
