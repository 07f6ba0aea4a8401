#include "topo/moments.hpp"

#include "topo/axis.hpp"

namespace dekko::topo {
namespace {

using namespace core;

struct SamplingSums {
  Kinematics kinematics;
  double hottest = 0;
  double cells = 0;

  DEKKO_INLINE void merge(const SamplingSums& other) {
    kinematics.merge(other.kinematics);
    hottest = max(hottest, other.hottest);
    cells += other.cells;
  }
};

/// An active member by its v; at equal v the higher cell is hotter.
struct Hot {
  double v = 0;
  int member = -1;

  DEKKO_INLINE bool above(const Hot& other) const {
    return v != other.v ? v > other.v : member > other.member;
  }
};

/// The members' extremes, which no order of visiting changes.
struct Extremes {
  Hot hottest;
  Hot second;
  double significance = 0;
  int sampling = -1;

  DEKKO_INLINE void add_hot(const Hot& hot) {
    if (!hot.above(second)) return;
    const bool leads = hot.above(hottest);
    second = leads ? hottest : hot;
    if (leads) hottest = hot;
  }
  DEKKO_INLINE void add_significance(double s, int of_sampling) {
    const double size = core::abs(s);
    const double best = core::abs(significance);
    if (size != best ? size > best
                     : (of_sampling != sampling ? of_sampling > sampling : s > significance)) {
      significance = s;
      sampling = of_sampling;
    }
  }
  DEKKO_INLINE void merge(const Extremes& other) {
    add_hot(other.hottest);
    add_hot(other.second);
    add_significance(other.significance, other.sampling);
  }
};

/// The terms of the three passes over a cluster's members.
namespace first {
enum { v, v2, active, x, y, z, eta, phi, em, px, py, pz, dense_v, density, density2, terms };
}
namespace reading {
enum { variance, bad_cells, bad_energy, time_weight, time, terms };
}
namespace second {
enum { xx, yy, zz, xy, xz, yz, time, terms };
}
namespace third {
enum { r2, lambda2, hot_r2, hot_lambda2, cool_r2, cool_lambda2, terms };
}

struct SignalSums {
  Totals<reading::terms> totals;
  Extremes extremes;
};

DEKKO_INLINE Vector position_of(const Position& at) { return {at.x, at.y, at.z}; }

struct Measure {
  DetectorView detector;
  BatchView batch;
  GroupsView groups;
  RowsView rows;
  MomentCuts cuts;
  SamplingPart* parts;
  int* visitors;  ///< By member: ~group for the first group to find its cell on its rim, or 0.
  ClusterSamplings<Pointers> samplings;

  DEKKO_INLINE double v_of(const Member& member) const {
    return double{member.weight} * (cuts.abs_energy ? core::abs(member.energy) : member.energy);
  }

  /// v, or 0 if the member is not active. Exact, and without a branch on the sign of noise.
  DEKKO_INLINE double active_v_of(const Member& member) const {
    const double v = v_of(member);
    return (v + core::abs(v)) / 2;
  }

  /// Wave code.
  DEKKO_INLINE void write_samplings(const Group& group) const {
    const int row = group.row;
    groups.prefetch_ahead(group, detector.addresses);
    for_each(group.size, [&](int i) { visitors[group.begin + i] = 0; });
    const Member* const members = groups.members + group.begin;
    const double lead_phi = detector.addresses[group.lead].phi;
    int at = rows.first_sampling_row(row);
    for_each_sampling(detector, members, group.size, [&](int sampling) {
      const auto sums = fold<SamplingSums>(group.size, [&](SamplingSums& sum, int i) {
        const Member member = members[i];
        const Address address = detector.addresses[member.cell];
        if (address.sampling != sampling) return;
        sum.kinematics.add(member, address, lead_phi);
        sum.hottest = max(sum.hottest, v_of(member));
        ++sum.cells;
      });
      once([&] {
        samplings.cluster[at] = row - batch.tallies.clusters[group.event];
        samplings.sampling[at] = sampling;
        samplings.n_cells[at] = static_cast<int>(sums.cells);
        samplings.energy[at] = static_cast<float>(sums.kinematics.energy);
        samplings.eta[at] = static_cast<float>(sums.kinematics.eta());
        samplings.phi[at] = static_cast<float>(sums.kinematics.phi());
        parts[at] = {sums.kinematics.energy, sums.hottest, 0};
      });
      ++at;
    });
  }

  DEKKO_INLINE void add_to_rim(const Group& group, int sampling, CountPair counts) const {
    const int begin = rows.first_sampling_row(group.row);
    for (int at = begin; at < begin + group.samplings; ++at) {
      if (samplings.sampling[at] != sampling) continue;
      add_pair(&parts[at].rim, counts);
      return;
    }
  }

  DEKKO_INLINE static bool owns(Segment group, int tag) { return holds(group, tag ^ tag::owned); }
  DEKKO_INLINE static int cell_of(int target) { return target & (other_sampling - 1); }

  /// True for just one of a group's members that link to a rim cell. Most such cells are on one rim
  /// only, whose group marks them. For any other group it is its member of the lowest index.
  DEKKO_INLINE bool counts_rim_cell(const Member& member, const RowFinder& row_of, int cell) const {
    const int row = row_of(cell);
    const int tag = batch.tags[row];
    int* const mark = tag >= tag::owned ? visitors + (tag - tag::owned) : batch.tags + row;
    int seen = *mark;
    if (seen >= 0 && row != row_of.absent) {
      const int old = Kokkos::atomic_compare_exchange(mark, seen, ~member.group);
      if (old == seen) return true;
      seen = old;
    }
    if (seen == ~member.group) return false;
    // The member itself is in this list, so the search ends.
    const int* source = detector.into_cell.targets + detector.into_cell.offsets[cell];
    while (!owns(groups.segment(member.group), batch.tags[row_of(cell_of(*source))])) ++source;
    return cell_of(*source) == member.cell;
  }

  DEKKO_INLINE void count_rim(int i) const {
    const LinksView links = detector.in_layer;
    const Member member = groups.members[i];
    const Group& group = groups.groups[member.group];
    const RowFinder row_of = batch.rows_of(group.event);
    if (!on_gpu) {
      prefetch(links.offsets + groups.cell_ahead(i, 24));
      prefetch(links.targets + links.offsets[groups.cell_ahead(i, 12)]);
      prefetch(detector.addresses + groups.cell_ahead(i, 12));
      prefetch(batch.tags + row_of(groups.cell_ahead(i, 16)));
    }
    if (batch.tags[row_of(member.cell)] != tag::owned + i) return;
    const Segment own = groups.segment(member.group);
    CountPair in_own_sampling = 0;
    Crew(0, 1).for_each_where(
        links.offsets[member.cell], links.offsets[member.cell + 1],
        [&](int link) {
          const int seen = batch.tags[row_of(cell_of(links.targets[link]))];
          return !owns(own, seen) & (seen != ~member.group);
        },
        [&](int link) {
          const int cell = cell_of(links.targets[link]);
          const bool unowned = batch.tags[row_of(cell)] < tag::owned;
          const CountPair counts = static_cast<CountPair>(unowned) << 32 | 1;
          if (!counts_rim_cell(member, row_of, cell)) return;
          if (cell != links.targets[link]) {
            return add_to_rim(group, detector.addresses[cell].sampling, counts);
          }
          in_own_sampling += counts;
        });
    if (in_own_sampling == 0) return;
    add_to_rim(group, detector.addresses[member.cell].sampling, in_own_sampling);
  }
};

/// One cluster's passes, as wave code.
struct Shower {
  const Measure& all;
  const Member* members;
  int n;
  RowFinder row_of;

  DEKKO_INLINE void prefetch_readings() const {
    const Cells<ConstPointers>& in = all.batch.in;
    for (int i = 0; i < n; ++i) {
      const int row = row_of(members[i].cell);
      if (in.time != nullptr) prefetch(in.time + row);
      if (in.gain != nullptr) prefetch(in.gain + row);
      if (in.status != nullptr) prefetch(in.status + row);
    }
  }

  DEKKO_INLINE Totals<first::terms> first_pass(double lead_phi) const {
    return fold<Totals<first::terms>>(n, [&](Totals<first::terms>& sum, int i) {
      const Member member = members[i];
      const double v = all.active_v_of(member);
      const Position at = all.detector.positions[member.cell];
      const Address address = all.detector.addresses[member.cell];
      const double per_length = ratio(v, core::sqrt(position_of(at).squaredNorm()));
      const double density = at.volume > 0 ? v / at.volume : 0;
      sum[first::v] += v;
      sum[first::v2] += v * v;
      sum[first::active] += static_cast<int>(v > 0);
      sum[first::x] += v * at.x;
      sum[first::y] += v * at.y;
      sum[first::z] += v * at.z;
      sum[first::eta] += v * address.eta;
      sum[first::phi] += v * phi_near(address.phi, lead_phi);
      sum[first::em] += (address.traits & flag::electromagnetic) != 0 ? v : 0;
      sum[first::px] += per_length * at.x;
      sum[first::py] += per_length * at.y;
      sum[first::pz] += per_length * at.z;
      sum[first::dense_v] += at.volume > 0 ? v : 0;
      sum[first::density] += v * density;
      sum[first::density2] += v * density * density;
    });
  }

  /// (wE)^2, or 0 for a member without a usable time.
  DEKKO_INLINE double time_weight(const Member& member, int row) const {
    const double share = double{member.weight} * member.energy;
    const int bits = (all.batch.status_of(row) & status::timed) |
                     (all.detector.addresses[member.cell].traits & flag::time_unusable);
    return share * share * static_cast<int>(bits == status::timed);
  }
  DEKKO_INLINE double time_of(int row) const {
    return all.batch.in.time != nullptr ? all.batch.in.time[row] : 0;
  }

  DEKKO_INLINE SignalSums signal_pass() const {
    Extremes extremes;
    const auto totals = fold<Totals<reading::terms>>(n, [&](Totals<reading::terms>& sum, int i) {
      const Member member = members[i];
      const int row = row_of(member.cell);
      const double v = all.v_of(member);
      const double sigma =
          sigma_of(all.detector, member.cell, all.batch.gain_of(row), member.energy);
      const double weight = time_weight(member, row);

      sum[reading::variance] += sigma * sigma;
      if ((all.batch.status_of(row) & status::bad) != 0) {
        sum[reading::bad_cells] += 1;
        sum[reading::bad_energy] += v;
      }
      sum[reading::time_weight] += weight;
      sum[reading::time] += weight * time_of(row);
      // An inactive member may come second for want of another, but then weighs nothing.
      extremes.add_hot({v, i});
      extremes.add_significance(sigma > 0 ? v / sigma + 0. : 0,
                                all.detector.addresses[member.cell].sampling);
    });
    return {totals, merge_workers(extremes)};
  }

  DEKKO_INLINE Totals<second::terms> second_pass(const Vector& centre, double time) const {
    return fold<Totals<second::terms>>(n, [&](Totals<second::terms>& sum, int i) {
      const Member member = members[i];
      const int row = row_of(member.cell);
      const Vector d =
          all.active_v_of(member) * (position_of(all.detector.positions[member.cell]) - centre);
      sum[second::xx] += d[0] * d[0];
      sum[second::yy] += d[1] * d[1];
      sum[second::zz] += d[2] * d[2];
      sum[second::xy] += d[0] * d[1];
      sum[second::xz] += d[0] * d[2];
      sum[second::yz] += d[1] * d[2];
      sum[second::time] += time_weight(member, row) * (time_of(row) - time) * (time_of(row) - time);
    });
  }

  DEKKO_INLINE Totals<third::terms> third_pass(const Vector& centre, const Vector& axis,
                                               const Extremes& extremes) const {
    return fold<Totals<third::terms>>(n, [&](Totals<third::terms>& sum, int i) {
      const Member member = members[i];
      const double v = all.active_v_of(member);
      const Vector d = position_of(all.detector.positions[member.cell]) - centre;
      const double lambda = d.dot(axis);
      const double r2 = d.cross(axis).squaredNorm();
      sum[third::r2] += v * r2;
      sum[third::lambda2] += v * lambda * lambda;
      if (i == extremes.hottest.member || i == extremes.second.member) {
        const double least_r = all.cuts.min_r_lateral;
        const double along = max(lambda, all.cuts.min_l_longitudinal);
        sum[third::hot_r2] += v * max(r2, least_r * least_r);
        sum[third::hot_lambda2] += v * along * along;
      } else {
        sum[third::cool_r2] += v * r2;
        sum[third::cool_lambda2] += v * lambda * lambda;
      }
    });
  }
};

/// Writes one row of moments, whose columns but for the times are 0 without an active member.
struct MomentRow {
  const Moments<Pointers>& to;
  int row;
  bool active;

  DEKKO_INLINE void set(float* column, double value) const {
    column[row] = active ? stored(value) : 0;
  }

  DEKKO_INLINE void write_first(const Totals<first::terms>& sum, const Vector& centre) const {
    const double w = sum[first::v];
    const double mass2 =
        w * w - Vector(sum[first::px], sum[first::py], sum[first::pz]).squaredNorm();
    set(to.center_x, centre[0]);
    set(to.center_y, centre[1]);
    set(to.center_z, centre[2]);
    set(to.center_mag, core::sqrt(centre.squaredNorm()));
    set(to.first_eta, sum[first::eta] / w);
    set(to.first_phi, phi_near(ratio(sum[first::phi], w), 0));
    set(to.first_eng_dens, ratio(sum[first::density], sum[first::dense_v]));
    set(to.second_eng_dens, ratio(sum[first::density2], sum[first::dense_v]));
    set(to.eng_pos, w);
    set(to.ptd, core::sqrt(sum[first::v2]) / w);
    set(to.eng_frac_em, sum[first::em] / w);
    set(to.mass, (mass2 < 0 ? -1 : 1) * core::sqrt(core::abs(mass2)));
  }

  DEKKO_INLINE void write_signal(const SignalSums& sums, double energy, double w) const {
    set(to.significance, ratio(energy, core::sqrt(sums.totals[reading::variance])));
    set(to.cell_significance, sums.extremes.significance);
    set(to.eng_bad_cells, sums.totals[reading::bad_energy]);
    set(to.eng_frac_max, sums.extremes.hottest.v / w);
    to.cell_sig_sampling[row] = active ? sums.extremes.sampling : 0;
    to.n_bad_cells[row] = active ? static_cast<int>(sums.totals[reading::bad_cells]) : 0;
  }

  DEKKO_INLINE void write_shape(const Axis& axis, const Totals<third::terms>& sum, double w) const {
    set(to.axis_x, axis.direction[0]);
    set(to.axis_y, axis.direction[1]);
    set(to.axis_z, axis.direction[2]);
    set(to.delta_alpha, axis.delta_alpha);
    set(to.delta_phi, axis.delta_phi);
    set(to.delta_theta, axis.delta_theta);
    set(to.second_r, sum[third::r2] / w);
    set(to.second_lambda, sum[third::lambda2] / w);
    set(to.lateral, ratio(sum[third::cool_r2], sum[third::cool_r2] + sum[third::hot_r2]));
    set(to.longitudinal,
        ratio(sum[third::cool_lambda2], sum[third::cool_lambda2] + sum[third::hot_lambda2]));
  }

  DEKKO_INLINE void write_parts(const SamplingPart* parts, int n, double w) const {
    double core_energy = 0;
    double rimmed_energy = 0;
    double isolated_energy = 0;
    for (int i = 0; i < n; ++i) {
      const SamplingPart part = parts[i];
      core_energy += part.hottest;
      if (part.rim == 0 || !(part.energy > 0)) continue;
      rimmed_energy += part.energy;
      isolated_energy +=
          part.energy * static_cast<int>(part.rim >> 32) / static_cast<int>(part.rim & 0xFFFFFFFF);
    }
    set(to.eng_frac_core, core_energy / w);
    set(to.isolation, ratio(isolated_energy, rimmed_energy));
  }
};

/// Wave code.
DEKKO_INLINE void write_moments(const Measure& all, const Group& group,
                                const Moments<Pointers>& to) {
  const int row = group.row;
  const Shower shower{all, all.groups.members + group.begin, group.size,
                      all.batch.rows_of(group.event)};
  all.groups.prefetch_ahead(group, all.detector.positions, all.detector.addresses,
                            all.detector.plain_sigma);
  if (!on_gpu) shower.prefetch_readings();
  const auto sums = shower.first_pass(all.detector.addresses[group.lead].phi);
  const double w = sums[first::v];
  const MomentRow out{to, row, w > 0};
  const Vector centre(ratio(sums[first::x], w), ratio(sums[first::y], w), ratio(sums[first::z], w));
  once([&] { out.write_first(sums, centre); });

  const SignalSums signals = shower.signal_pass();
  const double time_weight = signals.totals[reading::time_weight];
  const double time = ratio(signals.totals[reading::time], time_weight);
  const auto spread = shower.second_pass(centre, time);
  once([&] {
    out.write_signal(signals, group.energy, w);
    to.time[row] = stored(time);
    to.second_time[row] = stored(ratio(spread[second::time], time_weight));
  });

  Axis axis{centre * ratio(1, core::sqrt(centre.squaredNorm()))};
  if (sums[first::active] >= 3) {
    const double scale = 1 / sums[first::v2];
    axis = principal_axis(
        {scale * spread[second::xx], scale * spread[second::yy], scale * spread[second::zz],
         scale * spread[second::xy], scale * spread[second::xz], scale * spread[second::yz]},
        axis.direction, all.cuts.max_axis_angle);
  }
  const auto shape = shower.third_pass(centre, axis.direction, signals.extremes);
  once([&] {
    out.write_shape(axis, shape, w);
    out.set(to.center_lambda, depth_behind_front(all.detector, centre, axis.direction));
    out.write_parts(all.parts + all.rows.first_sampling_row(row), group.samplings, w);
  });
}

}  // namespace

void MomentMeter::measure(const ExecutionSpace& exec, const BatchView& batch,
                          const GroupsView& groups, const RowsView& rows, Clustering& out) {
  reserve(exec, out.samplings.rows(), groups.sizes.items);
  const Measure all{detector_, batch,         groups,           rows,
                    cuts_,     parts_.data(), visitors_.data(), pointers_to(out.samplings)};
  const auto to = pointers_to(out.moments);
  launch_waves(
      "dekko::cluster::samplings", exec, groups.sizes.segments, KOKKOS_LAMBDA(int index) {
        const Group group = all.groups.groups[index];
        if (group.row >= 0) all.write_samplings(group);
      });
  launch_items(
      "dekko::cluster::rim", exec, groups.sizes.items, KOKKOS_LAMBDA(int i) { all.count_rim(i); });
  launch_waves(
      "dekko::cluster::moments", exec, groups.sizes.segments, KOKKOS_LAMBDA(int index) {
        const Group& group = all.groups.groups[index];
        if (group.row >= 0) write_moments(all, group, to);
      });
}

}  // namespace dekko::topo
