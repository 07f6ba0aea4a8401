#include "cli/integrate_rows.hpp"

#include <fmt/format.h>

#include <bit>

#include "cli/report.hpp"
#include "core/text.hpp"

namespace dekko::cli {

FinishedRows FinishedRows::of_experiment(std::int64_t event) const {
  const std::int64_t begin = predictions.offsets[event], end = predictions.offsets[event + 1];
  const auto cut = [&](const ColumnInfo&, auto& to, const auto& from) {
    to.assign(from.begin() + begin, from.begin() + end);
  };
  FinishedRows one;
  one.predictions.offsets.push_back(end - begin);
  predictions.each_column(cut, one.predictions, predictions);
  intensities.each_column(cut, one.intensities, intensities);
  one.sigma_m = {sigma_m[event]};
  return one;
}

RowTotals::RowTotals(const IntegrateInput& input, std::filesystem::path mtz)
    : input_(input), mtz_path_(std::move(mtz)) {
  if (!mtz_path_.empty()) mtz_.emplace(input.geometry().experiments);
}

void RowTotals::add(const FinishedRows& rows) {
  if (mtz_) mtz_->add(rows.predictions, rows.intensities);
  sigma_m_.insert(sigma_m_.end(), rows.sigma_m.begin(), rows.sigma_m.end());
  rows_ += rows.predictions.rows();
  const HostTable<bragg::Intensities>& found = rows.intensities;
  for (std::int64_t row = 0; row < rows.predictions.rows(); ++row) {
    const int flags = found.flags[row];
    for (std::size_t bit = 0; bit < flagged_.size(); ++bit) flagged_[bit] += flags >> bit & 1;
    const double d = rows.predictions.d[row];
    // A double's leading bits are its logarithm, in 64 steps to a factor of 2.
    const std::int64_t step =
        (std::bit_cast<std::int64_t>(1024.) - std::bit_cast<std::int64_t>(d)) >> 46;
    const auto estimate = [&](int flag, double intensity, double variance) {
      return (flags & flag) != 0 ? Estimate{1, intensity / std::sqrt(variance)} : Estimate{};
    };
    bins_[std::clamp<std::int64_t>(step, 0, std::ssize(bins_) - 1)].merge(
        {1, d, d, estimate(bragg::flag::summed, found.i_sum[row], found.var_sum[row]),
         estimate(bragg::flag::fitted, found.i_prf[row], found.var_prf[row])});
  }
}

void RowTotals::Bin::merge(const Bin& other) {
  rows += other.rows;
  d_max = std::max(d_max, other.d_max);
  d_min = std::min(d_min, other.d_min);
  summed = {summed.n + other.summed.n, summed.significance + other.summed.significance};
  fitted = {fitted.n + other.fitted.n, fitted.significance + other.fitted.significance};
}

void RowTotals::finish(io::Hdf5Writer& output) {
  output.set_attribute("/reflections", "sigma_m", sigma_m_);
}

std::vector<SideOutput> RowTotals::side_outputs() {
  if (!mtz_) return {};
  return {{"the MTZ file", mtz_path_,
           [this] { return io::pending_file_with(mtz_path_, mtz_->bytes()); }}};
}

std::string RowTotals::resolution_table() const {
  constexpr int lines = 8;
  const auto mean = [](const Estimate& e) {
    return e.n > 0 ? fmt::format("{:.1f}", e.significance / static_cast<double>(e.n)) : "-";
  };
  constexpr std::string_view layout = "{:>15} {:>10} {:>10} {:>8} {:>10} {:>8}";
  std::string text = summary_line("", fmt::format(layout, "d (angstrom)", "predicted", "summed",
                                                  "I/sigma", "fitted", "I/sigma"));
  Bin line;
  std::int64_t before = 0;
  for (const Bin& bin : bins_) {
    line.merge(bin);
    if (line.rows == 0 || (before + line.rows) * lines / rows_ == before * lines / rows_) continue;
    text += summary_line(
        "", fmt::format(layout, fmt::format("{:.2f} - {:.2f}", line.d_max, line.d_min), line.rows,
                        line.summed.n, mean(line.summed), line.fitted.n, mean(line.fitted)));
    before += std::exchange(line, {}).rows;
  }
  return text;
}

std::string RowTotals::summary() const {
  std::string rows = counted(rows_, "reflection");
  if (input_.near_axis() > 0)
    rows += core::concat("; min-zeta dropped ", input_.near_axis(), " more");
  const std::array names{"summed",  "fitted",   "overload", "no-background", "incomplete",
                         "overlap", "low-mass", "capped",   "gaussian"};
  std::vector<std::string> counts;
  counts.reserve(names.size());
  for (std::size_t bit = 0; bit < names.size(); ++bit)
    counts.push_back(core::concat(names[bit], " ", flagged_[bit]));
  std::string text = summary_line("rows", rows) + summary_line("flags", core::join(counts, ", "));
  if (rows_ > 0) text += resolution_table();
  for (std::int64_t i = 0; i < input_.sweep().setups.events(); ++i) {
    text +=
        summary_line("rocking", core::concat("sigma-m ", rounded(sigma_m_[i], 3), " degrees, from ",
                                             rounded(input_.sweep().setups.sigma_m[i], 3)));
  }
  if (mtz_) text += summary_line("mtz", counted(mtz_->rows(), "row") + " to " + mtz_path_.string());
  return text;
}

}  // namespace dekko::cli
