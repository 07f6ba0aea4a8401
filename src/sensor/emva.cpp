/// From sums of codes to the means and variances that the fits take. Differences of sums are taken
/// in integers, before anything is rounded.
#include "dekko/sensor/emva.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <tuple>

#include "core/text.hpp"
#include "dekko/core/math.hpp"
#include "sensor/emva_fits.hpp"
#include "sensor/high_pass.hpp"

namespace dekko::sensor {
namespace {

using core::refuse;
using Wide = __uint128_t;

Wide joined(const SplitSum& sum) { return (Wide{sum.high} << 32) + sum.low; }
Wide distance(Wide a, Wide b) { return a > b ? a - b : b - a; }
double real(Wide x) { return static_cast<double>(x); }

/// The dark pair of that time, or the end.
auto dark_pair(const std::vector<ExposureGroup>& groups, double time) {
  const auto found = std::partition_point(groups.begin(), groups.end(), [&](const auto& group) {
    return !group.spatial && group.time < time;
  });
  const bool fits = found != groups.end() && !found->spatial && found->time == time;
  return fits && found->photons == 0 ? found : groups.end();
}

std::vector<ExposureGroup> grouped(const HostTable<Exposures>& exposures) {
  const std::size_t frames = exposures.time.size();
  if (exposures.photons.size() != frames || exposures.spatial.size() != frames) {
    refuse("/exposures: the columns differ in length");
  }
  std::map<std::tuple<bool, double, double>, std::vector<std::int64_t>> frames_of;
  for (std::size_t f = 0; f < frames; ++f) {
    for (const auto& [name, value] :
         {std::pair{"time", exposures.time[f]}, std::pair{"photons", exposures.photons[f]}}) {
      if (!(value >= 0 && core::is_finite(value))) {
        refuse("/exposures/", name, "[", f, "] must be finite and not negative, got ", value);
      }
    }
    frames_of[{exposures.spatial[f] != 0, exposures.time[f], exposures.photons[f]}].push_back(f);
  }
  std::vector<ExposureGroup> groups;
  groups.reserve(frames_of.size());
  for (auto& [key, members] : frames_of) {
    groups.push_back({std::get<1>(key), std::get<2>(key), std::get<0>(key), std::move(members)});
  }
  return groups;
}

void check_groups(const std::vector<ExposureGroup>& groups) {
  int bright_pairs = 0;
  int spatial = 0;
  for (const ExposureGroup& group : groups) {
    const std::string name = core::concat("/exposures: the ", group.spatial ? "spatial " : "",
                                          "group of time ", group.time, " and photons ",
                                          group.photons, ", from frame ", group.frames[0], ", ");
    const std::int64_t frames = std::ssize(group.frames);
    if (group.spatial) {
      ++spatial;
      if (frames < 3 || frames > max_group_frames) {
        refuse(name, "must have 3 to ", max_group_frames, " frames, but has ", frames);
      }
      continue;
    }
    if (frames != 2) refuse(name, "must have 2 frames, but has ", frames);
    if (dark_pair(groups, group.time) == groups.end()) refuse(name, "has no dark pair of its time");
    bright_pairs += group.photons > 0 ? 1 : 0;
  }
  if (bright_pairs < 2) refuse("/exposures: the fits need 2 bright pairs, got ", bright_pairs);
  const ExposureGroup& dark = groups[groups.size() - 2];
  const ExposureGroup& bright = groups.back();
  if (spatial != 2 || dark.photons != 0 || dark.time != bright.time) {
    refuse("/exposures: there must be one dark and one bright spatial group, of the same time");
  }
}

}  // namespace

std::vector<std::string> Characterisation::reasons() const {
  std::vector<std::string> all = warnings;
  all.insert(all.end(), notes.begin(), notes.end());
  return all;
}

struct EmvaSeries::Totals {
  std::int64_t rows = 0;
  Wide first_frame = 0, all_frames = 0, squares = 0, site_squares = 0, zeros = 0;
  std::uint64_t bits = 0;

  // The rest is for a spatial group.
  std::vector<std::uint64_t> of_rows, of_columns;
  std::array<Wide, 4> of_phases{};
  std::vector<std::uint32_t> histogram;
  HighPass filter;

  /// The squares of A - B sum to 2 (A^2 + B^2) - (A + B)^2.
  PairFigures pair(Wide sites) const {
    const Wide drift = distance(2 * first_frame, all_frames);
    return {real(all_frames) / real(2 * sites),
            real(sites * (2 * squares - site_squares) - drift * drift) / real(2 * sites * sites),
            real(zeros) / real(2 * sites)};
  }

  void add_sites(const std::vector<std::uint32_t>& sites, std::uint32_t frames) {
    histogram.resize(1 << 16);
    for (const std::uint32_t sum : sites) ++histogram.at(sum / frames);
    const std::size_t columns = of_columns.size();
    for (std::size_t first = 0; first < sites.size(); first += columns) {
      const std::span row(sites.data() + first, columns);
      const std::size_t row_phase = (rows + first / columns) % 2 * 2;
      for (std::size_t c = 0; c < columns; ++c) of_phases[row_phase + c % 2] += row[c];
      filter.add_row(row);
    }
  }

  StackFigures stack(Wide frames) const {
    const std::size_t m = of_rows.size(), n = of_columns.size();
    const Wide sites = Wide{m} * n;
    const auto of_lines = [&](const std::vector<std::uint64_t>& sums) {
      const Wide lines = sums.size();
      double total = 0;
      for (const std::uint64_t sum : sums) {
        const double deviation = real(distance(lines * sum, all_frames)) / real(frames * sites);
        total += deviation * deviation;
      }
      return total / real(lines);
    };
    StackFigures figures{};
    figures.frames = real(frames);
    figures.temporal_variance =
        real(frames * squares - site_squares) / real(frames * (frames - 1) * sites);
    figures.zeros = real(zeros) / real(frames * sites);
    const double whole = real(sites * site_squares - all_frames * all_frames) /
                         real(sites * (sites - 1) * frames * frames);
    figures.plain = {real(all_frames) / real(frames * sites),
                     {whole, of_lines(of_rows), of_lines(of_columns)},
                     {1, 1 / real(n), 1 / real(m)}};
    figures.histogram = histogram;
    figures.filtered = filter.figures(figures.frames);
    for (std::size_t phase = 0; phase < 4; ++phase) {
      const Wide phase_sites = Wide{(m + 1 - phase / 2) / 2} * ((n + 1 - phase % 2) / 2);
      figures.phase_means[phase] = real(of_phases[phase]) / real(frames * phase_sites);
    }
    return figures;
  }
};

EmvaSeries::EmvaSeries(const HostTable<Exposures>& exposures, std::int64_t rows,
                       std::int64_t columns)
    : rows_(rows), columns_(columns), groups_(grouped(exposures)), totals_(groups_.size()) {
  if (rows < 3 || columns < 3 || rows > 0xFFFFFFFF / columns) {
    refuse("emva needs images of at least 3 x 3 and under 2^32 sites, got ", columns, " x ", rows);
  }
  check_groups(groups_);
}

EmvaSeries::~EmvaSeries() = default;

void EmvaSeries::add(std::size_t group, const FrameSums& band) {
  Totals& totals = totals_.at(group);
  if (std::ssize(band.columns) != columns_) refuse("emva: a band must have whole rows");
  if (groups_[group].spatial) {
    if (band.sites.size() != band.rows.size() * band.columns.size()) {
      refuse("emva: a band of a spatial group must have the sum of each site");
    }
    totals.of_columns.resize(columns_);
    for (std::int64_t c = 0; c < columns_; ++c) totals.of_columns[c] += band.columns[c];
    for (const RowSums& row : band.rows) totals.of_rows.push_back(row.all_frames);
    totals.add_sites(band.sites, static_cast<std::uint32_t>(groups_[group].frames.size()));
  }
  totals.rows += std::ssize(band.rows);
  for (const RowSums& row : band.rows) {
    totals.first_frame += row.first_frame;
    totals.all_frames += row.all_frames;
    totals.zeros += row.zeros;
    totals.bits |= row.bits;
    totals.squares += joined(row.squares);
    totals.site_squares += joined(row.site_squares);
  }
}

Characterisation EmvaSeries::characterise() const {
  const Wide sites = rows_ * columns_;
  SeriesFigures series{.sites = real(sites)};
  std::uint64_t bits = 0;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    const ExposureGroup& group = groups_[g];
    if (totals_[g].rows != rows_) {
      refuse("emva: group ", g, " was given ", totals_[g].rows, " of its ", rows_, " rows");
    }
    bits |= totals_[g].bits;
    if (group.spatial) {
      (group.photons > 0 ? series.bright_stack : series.dark_stack) =
          totals_[g].stack(group.frames.size());
    } else if (group.photons == 0) {
      series.darks.push_back({group.time, totals_[g].pair(sites)});
    } else {
      // The dark pair of a time is the first of its groups.
      series.points.push_back(
          {group.time, group.photons, totals_[g].pair(sites), series.darks.back().pair});
    }
  }
  series.code_step = bits == 0 ? 1 : 1 << std::countr_zero(bits);
  std::stable_sort(series.points.begin(), series.points.end(),
                   [](const CurvePoint& a, const CurvePoint& b) { return a.photons < b.photons; });

  Findings found;
  found.deviations.assign(series.points.size(), not_a_number);
  if (!is_mosaic(series, found)) add_non_uniformity(series, fit_curve(series, found), found);

  Characterisation result{{}, {}, {}, std::move(found.warnings), std::move(found.notes)};
  HostTable<TransferCurve>& curve = result.curve;
  for (const CurvePoint& point : series.points) {
    curve.offsets.push_back(curve.rows() + 1);
    curve.time.push_back(point.time);
    curve.photons.push_back(point.photons);
    curve.mean.push_back(point.bright.mean);
    curve.variance.push_back(point.bright.variance);
    curve.dark_mean.push_back(point.dark.mean);
    curve.dark_variance.push_back(point.dark.variance);
    const double deviation = found.deviations[curve.deviation.size()];
    curve.deviation.push_back(core::is_finite(deviation) ? deviation : not_a_number);
    curve.phase.push_back(0);
  }
  for (const auto& [time, pair] : series.darks) {
    result.darks.offsets.push_back(result.darks.rows() + 1);
    result.darks.time.push_back(time);
    result.darks.mean.push_back(pair.mean);
    result.darks.variance.push_back(pair.variance);
    result.darks.phase.push_back(0);
  }
  result.results.offsets.push_back(1);
  // Processors disagree on the sign of a NaN that they make.
  result.results.each_column(
      [](const ColumnInfo&, std::vector<double>& column, double value) {
        column.push_back(core::is_finite(value) ? value : not_a_number);
      },
      result.results, found.results);
  return result;
}

}  // namespace dekko::sensor
