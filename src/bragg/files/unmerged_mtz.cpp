#define GEMMI_WRITE_IMPLEMENTATION
#define USE_STD_SNPRINTF
#include <algorithm>
#include <gemmi/mtz.hpp>
#include <map>

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/geometry.hpp"
#include "core/text.hpp"
#include "dekko/version.hpp"

namespace dekko::io {
namespace {

/// H, K, L, M/ISYM and BATCH come first, and are the order of the rows.
using MtzRow = std::array<float, 17>;

gemmi::UnitCell cell_of_metric(const bragg::Matrix3& metric) {
  const bragg::Vector3 length = metric.diagonal().cwiseSqrt();
  const auto angle = [&](int i, int j) {
    return 90 - core::asin(metric(i, j) / (length[i] * length[j])) / bragg::degree;
  };
  return {length[0], length[1], length[2], angle(1, 2), angle(0, 2), angle(0, 1)};
}

bragg::Matrix3 metric_of(const bragg::Experiment& e) {
  return bragg::as_eigen(e.crystal.cell) * bragg::as_eigen(e.crystal.cell).transpose();
}

/// Columns that are orthonormal: along `first`, towards `second`, and across both.
bragg::Matrix3 frame_along(const bragg::Vector3& first, const bragg::Vector3& second) {
  const bragg::Vector3 x = first.normalized(), z = first.cross(second).normalized();
  bragg::Matrix3 frame;
  frame << x, z.cross(x), z;
  return frame;
}

/// Vectors stand in the frame that has z along the rotation axis and x towards the beam's travel.
gemmi::Mtz::Batch batch_header(const bragg::Experiment& e, int frame, int number) {
  gemmi::Mtz::Batch batch;
  batch.number = number;
  batch.title = core::concat("Batch ", batch.number);
  batch.axes = {"AXIS"};
  batch.set_dataset_id(1);
  batch.set_wavelength(static_cast<float>(e.beam.wavelength));
  const bragg::Vector3 beam = bragg::as_eigen(e.beam.direction).normalized();
  const bragg::Scan scan = e.scan.value_or(bragg::Scan{bragg::plain_vector(beam.unitOrthogonal())});
  const bragg::Matrix3 axial = frame_along(bragg::as_eigen(scan.axis), beam);
  bragg::Matrix3 to_header;
  to_header << axial.col(1).transpose(), axial.col(2).transpose(), axial.col(0).transpose();

  const int into_scan = frame - e.first_frame;
  const bragg::Matrix3 cell =
      e.scan && !e.crystal.scan_points.empty()
          ? bragg::Matrix3(bragg::as_eigen(e.crystal.scan_points[into_scan]).inverse())
          : bragg::as_eigen(e.crystal.cell);
  batch.set_cell(cell_of_metric(cell * cell.transpose()));
  // Busing and Levy's U: a* along x and b* in the x-y plane.
  const bragg::Matrix3 reciprocal = to_header * bragg::as_eigen(scan.mounting) * cell.inverse();
  const bragg::Matrix3 orientation = frame_along(reciprocal.col(0), reciprocal.col(1));
  const auto put = [&](int at, std::initializer_list<double> values) {
    for (const double value : values) batch.floats[at++] = static_cast<float>(value);
  };
  for (int i = 0; i < 9; ++i) put(6 + i, {orientation.data()[i]});
  put(21, {e.scan ? e.crystal.sigma_m : e.crystal.half_mosaicity});
  put(36, {scan.start + into_scan * scan.oscillation,
           scan.start + (into_scan + 1) * scan.oscillation, 0, 0, 1});
  put(47, {scan.oscillation});
  put(59, {0, 0, 1});
  const bragg::Vector3 source = -to_header * beam;
  put(80, {-1, 0, 0, source.x(), source.y(), source.z()});
  const bragg::Vector3 normal =
      bragg::as_eigen(e.panel.fast_axis).cross(bragg::as_eigen(e.panel.slow_axis));
  put(111, {std::abs(bragg::as_eigen(e.panel.origin).dot(normal.normalized())), 0, 0,
            1. * e.panel.columns, 0, 1. * e.panel.rows});
  // One crystal, three-dimensional data, and one axis, which is scanned, and one detector.
  batch.ints[12] = batch.ints[15] = batch.ints[17] = batch.ints[19] = 1;
  batch.ints[14] = 2;
  return batch;
}

const gemmi::SpaceGroup* common_group(const std::vector<bragg::Experiment>& experiments) {
  const std::string& hall = experiments.at(0).crystal.hall_symbol;
  for (const bragg::Experiment& e : experiments) {
    if (e.crystal.hall_symbol != hall)
      core::refuse("mtz: the experiments differ in their space group");
  }
  const gemmi::SpaceGroup* group =
      gemmi::find_spacegroup_by_ops(gemmi::symops_from_hall(hall.c_str()));
  if (group == nullptr)
    core::refuse("mtz: the setting ", core::quote(hall),
                 " has no name in the International Tables");
  return group;
}

/// The batch of each experiment's first frame. Batches count frames from 1, and an experiment that
/// would share one follows all the others: a sweep at the next hundred, so that scaling programs
/// see a gap.
std::vector<int> first_batches(const std::vector<bragg::Experiment>& experiments) {
  std::map<std::int64_t, std::int64_t> taken;  // Last batches, by the first.
  std::vector<int> firsts;
  for (const bragg::Experiment& e : experiments) {
    const std::int64_t first = e.first_frame + 1, last = first + e.frames() - 1;
    const int gap = e.scan ? 1 : 0;
    const auto after = taken.upper_bound(last + gap);
    const bool is_free = after == taken.begin() || std::prev(after)->second + gap < first;
    firsts.push_back(is_free ? static_cast<int>(first) : 0);
    if (is_free) taken[first] = last;
  }
  std::int64_t last = taken.rbegin()->second;
  for (std::size_t i = 0; i < experiments.size(); ++i) {
    if (firsts[i] == 0) {
      if (experiments[i].scan) last = (last / 100 + 1) * 100;
      firsts[i] = static_cast<int>(last + 1);
      last += experiments[i].frames();
    }
    // The header has six digits for one.
    if (last > 999'999)
      core::refuse("mtz: batches would be numbered past 999999, which is the limit");
  }
  return firsts;
}

}  // namespace

struct UnmergedMtz::State {
  const std::vector<bragg::Experiment>& experiments;
  const gemmi::SpaceGroup* group;
  std::vector<int> first_batches;
  std::vector<MtzRow> rows = {};
  std::size_t added = 0;
};

UnmergedMtz::UnmergedMtz(const std::vector<bragg::Experiment>& experiments)
    : state_(std::make_unique<State>(
          State{experiments, common_group(experiments), first_batches(experiments)})) {}
UnmergedMtz::~UnmergedMtz() = default;

std::int64_t UnmergedMtz::rows() const { return std::ssize(state_->rows); }

void UnmergedMtz::add(const HostTable<bragg::Predictions>& predictions,
                      const HostTable<bragg::Intensities>& intensities) {
  const auto& p = predictions;
  const auto& found = intensities;
  gemmi::UnmergedHklMover mover(state_->group);
  for (std::int64_t event = 0; event < p.events(); ++event) {
    const bragg::Experiment& e = state_->experiments.at(state_->added);
    const int first_batch = state_->first_batches[state_->added++];
    for (std::int64_t i = p.offsets[event]; i < p.offsets[event + 1]; ++i) {
      const int verdict = found.flags[i] & (bragg::flag::fitted | bragg::flag::doubtful);
      if (verdict != bragg::flag::fitted || found.partiality[i] < 0.4) continue;
      bragg::Miller hkl{p.h[i], p.k[i], p.l[i]};
      const int symmetry = mover.move_to_asu(hkl);
      const double frame =
          std::clamp<double>(std::floor(p.z[i]), e.first_frame, e.first_frame + e.frames() - 1);
      const double scale = p.lp[i] / (p.qe[i] * found.partiality[i]);
      const double angle =
          e.scan ? e.scan->start + (p.z[i] - e.first_frame) * e.scan->oscillation : 0;
      const double background = found.background[i] * found.n_signal[i];
      const std::array values{1. * hkl[0],
                              1. * hkl[1],
                              1. * hkl[2],
                              1. * symmetry,
                              first_batch + frame - e.first_frame,
                              found.i_prf[i] * scale,
                              std::sqrt(found.var_prf[i]) * scale,
                              found.i_sum[i] * scale,
                              std::sqrt(found.var_sum[i]) * scale,
                              found.partiality[i],
                              p.x[i],
                              p.y[i],
                              angle,
                              p.lp[i],
                              p.qe[i],
                              background * scale,
                              std::sqrt(std::max(background, 0.)) * scale};
      std::transform(values.begin(), values.end(), state_->rows.emplace_back().begin(),
                     [](double x) { return core::stored(x); });
    }
  }
}

std::string UnmergedMtz::bytes() {
  const std::vector<bragg::Experiment>& experiments = state_->experiments;
  gemmi::Mtz mtz(true);
  mtz.title = "Unmerged intensities";
  mtz.history = {"From dekko " DEKKO_VERSION};
  mtz.spacegroup = state_->group;
  bragg::Matrix3 metric = bragg::Matrix3::Zero();
  double wavelength = 0;
  for (std::size_t i = 0; i < experiments.size(); ++i) {
    const bragg::Experiment& e = experiments[i];
    metric += metric_of(e) / static_cast<double>(experiments.size());
    wavelength += e.beam.wavelength / static_cast<double>(experiments.size());
    for (int j = 0; j < e.frames(); ++j)
      mtz.batches.push_back(batch_header(e, e.first_frame + j, state_->first_batches[i] + j));
  }
  std::ranges::sort(mtz.batches, {}, &gemmi::Mtz::Batch::number);
  mtz.add_dataset("dekko").wavelength = wavelength;
  mtz.set_cell_for_all(cell_of_metric(metric));
  const std::string_view types = "YBJQJQRRRRRRRR";
  for (const char* label : {"M/ISYM", "BATCH", "IPR", "SIGIPR", "I", "SIGI", "FRACTIONCALC", "XDET",
                            "YDET", "ROT", "LP", "QE", "BG", "SIGBG"}) {
    mtz.add_column(label, types[mtz.columns.size() - 3], 1, -1, false);
  }

  std::vector<MtzRow>& rows = state_->rows;
  std::stable_sort(rows.begin(), rows.end(), [](const MtzRow& a, const MtzRow& b) {
    return std::lexicographical_compare(a.begin(), a.begin() + 5, b.begin(), b.begin() + 5);
  });
  mtz.sort_order = {1, 2, 3, 4, 5};
  mtz.nreflections = static_cast<int>(rows.size());
  mtz.data.reserve(rows.size() * mtz.columns.size() + 1);
  for (const MtzRow& row : rows) mtz.data.insert(mtz.data.end(), row.begin(), row.end());
  std::string bytes;
  mtz.write_to_string(bytes);
  return bytes;
}

}  // namespace dekko::io
