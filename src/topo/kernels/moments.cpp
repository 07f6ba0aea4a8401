#include "topo/kernels/moments.hpp"

#include "topo/kernels/launch_steps.hpp"
#include "topo/kernels/perimeter.hpp"
#include "topo/kernels/samplings.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;

/// Writes one row of moments, whose columns but for the times are 0 without an active member.
struct MomentRow {
  const Moments<Spans>& to;
  int row;
  bool active;

  DEKKO_INLINE void set(Span<float> column, double value) const {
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
    const double time_weight = sums.totals[reading::time_weight];
    to.time[row] = stored(ratio(sums.totals[reading::time], time_weight));
    to.second_time[row] = stored(ratio(sums.time_spread, time_weight));
    set(to.significance, ratio(energy, core::sqrt(sums.totals[reading::variance])));
    set(to.cell_significance, sums.extremes.significance);
    set(to.eng_bad_cells, sums.totals[reading::bad_energy]);
    set(to.eng_frac_max, sums.extremes.hottest.v / w);
    to.cell_sig_sampling[row] = active ? static_cast<int>(sums.extremes.sampling) : 0;
    to.n_bad_cells[row] = active ? static_cast<int>(sums.totals[reading::bad_cells]) : 0;
  }

  DEKKO_INLINE void write_axis(const AxisLanes& axes, int lane) const {
    set(to.axis_x, in_block(axes.direction.x, lane));
    set(to.axis_y, in_block(axes.direction.y, lane));
    set(to.axis_z, in_block(axes.direction.z, lane));
    set(to.delta_alpha, in_block(axes.delta_alpha, lane));
    set(to.delta_phi, in_block(axes.delta_phi, lane));
    set(to.delta_theta, in_block(axes.delta_theta, lane));
  }

  DEKKO_INLINE void write_shape(const Totals<third::terms>& sum, double w) const {
    set(to.second_r, sum[third::r2] / w);
    set(to.second_lambda, sum[third::lambda2] / w);
    set(to.lateral, ratio(sum[third::cool_r2], sum[third::cool_r2] + sum[third::hot_r2]));
    set(to.longitudinal,
        ratio(sum[third::cool_lambda2], sum[third::cool_lambda2] + sum[third::hot_lambda2]));
  }

  DEKKO_INLINE void write_parts(Span<const SamplingPart> parts, int n, double w) const {
    double core_energy = 0;
    double bordered_energy = 0;
    double isolated_energy = 0;
    for (int i = 0; i < n; ++i) {
      const SamplingPart part = parts[i];
      core_energy += part.hottest;
      if (part.perimeter == 0 || !(part.energy > 0)) continue;
      bordered_energy += part.energy;
      isolated_energy += part.energy * part.free_perimeter / part.perimeter;
    }
    set(to.eng_frac_core, core_energy / w);
    set(to.isolation, ratio(isolated_energy, bordered_energy));
  }
};

/// The steps of `launch_steps`, for one cluster.
struct Measurement {
  enum Pass { samplings, perimeter, shape, signal, passes };

  static constexpr int on_chip_words(int pass) {
    return pass == perimeter ? Perimeter<OneWave>::scratch_words : ordered_sum_words;
  }
  static constexpr int threads_of(int pass) {
    return pass == shape ? tuning::gather_threads : tuning::one_pass_threads;
  }

  MeasureView all;
  Span<ShowerRecord> records;
  ClusterSamplings<Spans> sampling_rows;
  Moments<Spans> to;

  DEKKO_INLINE const GroupsView& groups() const { return all.groups; }
  DEKKO_INLINE const RowsView& rows() const { return all.rows; }

  /// In parts that a CPU can wait for at once.
  DEKKO_INLINE void prefetch(int step, int index) const {
    const FinalGroup next(all, index);
    const DetectorView& detector = all.detector;
    const auto by_cell = [&](auto table) DEKKO_INLINE_LAMBDA {
      for (int i = 0; i < next.n; ++i) kernel::prefetch(table + next.members[i].cell);
    };
    const auto by_row = [&](auto column) DEKKO_INLINE_LAMBDA {
      for (int i = 0; column != nullptr && i < next.n; ++i)
        kernel::prefetch(column + next.row_of(next.members[i].cell));
    };
    if (step == samplings) {
      by_cell(detector.addresses);
      prefetch_lines(records + index, 1);
    } else if (step == perimeter) {
      by_cell(detector.positions);
      by_cell(detector.in_layer.starts);
    } else if (step == shape) {
      by_row(all.batch.in.time);
      by_row(all.batch.in.status);
      by_row(all.batch.in.gain);
    } else {
      by_cell(detector.plain_sigma);
      if (next.may_share()) by_row(all.batch.tags);
    }
  }

  template <class Waves>
  DEKKO_INLINE void gather(int pass, int index, const Waves& team) const {
    const FinalGroup cluster(all, index);
    const Shower shower(cluster, team);
    ShowerRecord& record = records[index];
    if (pass == samplings) {
      write_samplings(cluster, team, sampling_rows);
    } else if (pass == perimeter) {
      typename Perimeter<Waves>::Scratch scratch;
      Perimeter<Waves>(cluster, team, scratch).count();
    } else if (pass == shape) {
      KeptSteps<typename Shower<Waves>::Place> places;
      const auto sums = shower.first_pass(places);
      if (team.wave() == 0) once([&] { record.sums = sums; });
      const auto spread = shower.second_pass(centre_of(sums), places);
      if (team.wave() == 0) once([&] { record.spread = spread; });
    } else {
      const SignalSums signals = shower.signal_pass();
      if (team.wave() == 0) once([&] { record.signals = signals; });
    }
  }

  /// Wave code for the groups group_at(i), i < n <= wave_width.
  template <class GroupAt>
  DEKKO_INLINE void solve(int n, const GroupAt& group_at) const {
    const Ints index = map_lanes(group_at, min(lane_index(), splat(n - 1)));
    const auto first_sum = [&](int term) {
      return gather_doubles(index, [&](int i) { return records[i].sums[term]; });
    };
    const Doubles scale = 1 / first_sum(first::v2);
    const DoubleMask has_axes = first_sum(first::active) >= 3;
    const auto spread = [&](int term) {
      const Doubles sum = gather_doubles(index, [&](int i) { return records[i].spread[term]; });
      return select(has_axes, scale * sum, Doubles(0));
    };
    Eigensystem system{spread(second::xx), spread(second::yy), spread(second::zz),
                       spread(second::xy), spread(second::xz), spread(second::yz)};
    system.solve();
    const auto mean = [&](int term) {
      return ratio_in_lanes(first_sum(term), first_sum(first::v));
    };
    const AxisLanes axes = principal_axis(system, {mean(first::x), mean(first::y), mean(first::z)},
                                          all.cuts.max_axis_angle);
    for_each(n, [&](int lane) { write_axis(in_block(index, lane), axes, lane); });
  }

  DEKKO_INLINE void write_axis(int index, const AxisLanes& axes, int lane) const {
    const Group& group = all.groups.groups[index];
    ShowerRecord& record = records[index];
    record.axis_x = in_block(axes.direction.x, lane);
    record.axis_y = in_block(axes.direction.y, lane);
    record.axis_z = in_block(axes.direction.z, lane);
    const Vector axis(record.axis_x, record.axis_y, record.axis_z);
    const MomentRow out{to, group.row, record.sums[first::v] > 0};
    out.write_axis(axes, lane);
    out.set(to.center_lambda, depth_behind_front(all.detector, centre_of(record.sums), axis));
  }

  /// The moments that need no axis.
  DEKKO_INLINE void describe(int index) const {
    const Group& group = all.groups.groups[index];
    const ShowerRecord& record = records[index];
    const double w = record.sums[first::v];
    const MomentRow out{to, group.row, w > 0};
    out.write_first(record.sums, centre_of(record.sums));
    out.write_signal(record.signals, group.energy, w);
    out.write_parts(all.parts + all.rows.first_sampling_row(group.row), group.samplings, w);
  }

  template <class Waves>
  DEKKO_INLINE void finish(int index, const Waves& team) const {
    const FinalGroup cluster(all, index);
    const ShowerRecord& record = records[index];
    const Vector axis(record.axis_x, record.axis_y, record.axis_z);
    const auto sums =
        Shower(cluster, team).third_pass(centre_of(record.sums), axis, record.signals.extremes);
    const double w = record.sums[first::v];
    if (team.wave() == 0)
      once([&] { MomentRow{to, cluster.group.row, w > 0}.write_shape(sums, w); });
  }
};

}  // namespace

MomentMeter::MomentMeter(Workspace& workspace, const DetectorView& detector,
                         const ClusterOptions& o)
    : detector_(detector),
      cuts_{o.abs_energy, o.max_axis_angle * (pi / 180), o.min_r_lateral, o.min_l_longitudinal},
      parts_(workspace, "dekko::cluster::sampling_parts"),
      records_(workspace, "dekko::cluster::shower_records") {}

void MomentMeter::reserve(const ExecutionSpace& exec, std::int64_t sampling_rows, int groups) {
  parts_.reserve(exec, sampling_rows);
  records_.reserve(exec, groups);
}

void MomentMeter::measure(const ExecutionSpace& exec, const BatchView& batch,
                          const GroupsView& groups, const RowsView& rows, Clustering& out) {
  reserve(exec, out.samplings.rows(), groups.sizes.segments);
  launch_steps("dekko::cluster::moments", exec,
               Measurement{{detector_, batch, groups, rows, cuts_, parts_.span()},
                           records_.span(),
                           spans_of(out.samplings),
                           spans_of(out.moments)});
}

}  // namespace dekko::topo
