#include "bragg/pipeline/row_totals.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "run/tables.hpp"

namespace dekko::bragg {
namespace {

/// Six cells, set flush right.
std::string table_line(const std::array<std::string, 6>& cells) {
  constexpr std::array<std::size_t, 6> widths{15, 11, 11, 9, 11, 9};
  std::string line;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    line += std::string(widths[i] - std::min(cells[i].size(), widths[i] - (i > 0 ? 1 : 0)), ' ') +
            cells[i];
  }
  return line;
}

}  // namespace

std::string rows_in_words(const Arrays& rows, const std::vector<int>& events) {
  const auto ends = rows.at("reflections/offsets").span<std::int64_t>();
  const auto flags = rows.at("reflections/flags").span<std::int32_t>();
  const auto i_prf = rows.at("reflections/i_prf").span<double>();
  const auto var_prf = rows.at("reflections/var_prf").span<double>();
  std::int64_t all = 0, fitted = 0;
  double significance = 0;
  for (const int event : events) {
    for (std::int64_t row = ends[event]; row < ends[event + 1]; ++row, ++all) {
      if ((flags[row] & flag::fitted) == 0) continue;
      ++fitted;
      significance += i_prf[row] / std::sqrt(var_prf[row]);
    }
  }
  std::string counts = core::concat(run::counted(all, "reflection"), ", ", fitted, " fitted");
  if (fitted == 0) return counts;
  return counts + " with I/sigma " +
         run::fixed_point(significance / static_cast<double>(fitted), 1);
}

void RowTotals::add(const Arrays& rows, bool by_resolution) {
  const Array all_flags = run::on_host(rows.at("reflections/flags"));
  const std::span<const std::int32_t> flags = all_flags.span<std::int32_t>();
  rows_ += std::ssize(flags);
  for (std::size_t bit = 0; bit < flagged_.size(); ++bit) {
    int count = 0;
    for (const int own : flags) count += own >> bit & 1;
    flagged_[bit] += count;
  }
  if (!by_resolution) return;
  bins_.resize(1024);
  const Arrays host = run::on_host(rows.under("reflections/"));
  add_offsets(host);
  const auto reals = [&](const char* name) { return host.at(name).span<double>(); };
  const auto d = reals("d"), i_sum = reals("i_sum"), var_sum = reals("var_sum");
  const auto i_prf = reals("i_prf"), var_prf = reals("var_prf");
  for (std::size_t row = 0; row < flags.size(); ++row) {
    // A double's leading bits are its logarithm, in 64 steps to a factor of 2.
    const std::int64_t step =
        (std::bit_cast<std::int64_t>(1024.) - std::bit_cast<std::int64_t>(d[row])) >> 46;
    const auto estimate = [&](int flag, double intensity, double variance) {
      return (flags[row] & flag) != 0 ? Estimate{1, intensity / std::sqrt(variance)} : Estimate{};
    };
    bins_[std::clamp<std::int64_t>(step, 0, std::ssize(bins_) - 1)].merge(
        {1, d[row], d[row], estimate(flag::summed, i_sum[row], var_sum[row]),
         estimate(flag::fitted, i_prf[row], var_prf[row])});
  }
}

void RowTotals::add_offsets(const Arrays& rows) {
  const auto i_sum = rows.at("i_sum").span<double>();
  const auto var_sum = rows.at("var_sum").span<double>();
  const auto partiality = rows.at("partiality").span<double>();
  const std::array offsets{rows.at("x_offset").span<float>(), rows.at("y_offset").span<float>(),
                           rows.at("z_offset").span<float>()};
  for (std::size_t row = 0; row < i_sum.size(); ++row) {
    if (!(i_sum[row] > 10 * std::sqrt(var_sum[row]) && partiality[row] > 0.95) ||
        std::isnan(offsets[0][row] + offsets[2][row])) {
      continue;
    }
    ++located_;
    for (int i = 0; i < 3; ++i) squared_offsets_[i] += offsets[i][row] * offsets[i][row];
  }
}

void RowTotals::add_gains(const Arrays& results, double in_force) {
  const auto shells = run::values_of<std::int32_t>(results.at("profiles/shell"));
  const auto gains = run::values_of<double>(results.at("profiles/gain"));
  for (std::size_t i = 0; i < gains.size(); ++i) {
    if (shells[i] == 0 && !std::isnan(gains[i])) gains_.push_back({gains[i], in_force});
  }
}

std::optional<Pair<double>> RowTotals::gains() const {
  if (gains_.empty()) return std::nullopt;
  std::vector<Pair<double>> sorted = gains_;
  std::ranges::sort(sorted, {}, [](const Pair<double>& one) { return one[0] / one[1]; });
  return sorted[sorted.size() / 2];
}

std::int64_t RowTotals::flagged(int flag) const {
  return flagged_[std::countr_zero(static_cast<unsigned>(flag))];
}

void RowTotals::warn(bool learns_profiles, std::vector<std::string>& warnings) const {
  if (learns_profiles && 2 * flagged(flag::gaussian) > rows_) {
    warnings.emplace_back(
        "over half of the rows have too few spots to learn a profile from; "
        "check that the geometry fits the frames");
  } else if (2 * flagged(flag::no_background) > rows_) {
    // Spots that no prediction explains make the learned profiles ever wider.
    warnings.emplace_back(
        "over half of the rows have no background between the footprints; "
        "check that the geometry fits the frames");
  } else if (20 * flagged(flag::displaced) > rows_ + 100) {
    warnings.push_back(run::counted(flagged(flag::displaced), "spot") +
                       " lie beside their predictions; check that the geometry fits the frames");
  }
  if (const auto gain = gains(); gain && std::abs(std::log((*gain)[0] / (*gain)[1])) > 0.25) {
    warnings.push_back(core::concat(
        "the background scatters as if the gain were ", run::rounded((*gain)[0], 3), ", but it is ",
        run::rounded((*gain)[1], 3), "; check gain and the pedestal, which the sigmas depend on"));
  }
}

void RowTotals::Bin::merge(const Bin& other) {
  rows += other.rows;
  d_max = std::max(d_max, other.d_max);
  d_min = std::min(d_min, other.d_min);
  summed = {summed.n + other.summed.n, summed.significance + other.summed.significance};
  fitted = {fitted.n + other.fitted.n, fitted.significance + other.fitted.significance};
}

void RowTotals::summarize(run::Notes::Lines& lines) const {
  const std::array names{"summed",     "fitted",      "overload",         "no-background",
                         "incomplete", "overlap",     "low-mass",         "capped",
                         "gaussian",   "powder-ring", "rough-background", "displaced"};
  std::vector<std::string> counts(names.size());
  for (std::size_t bit = 0; bit < names.size(); ++bit)
    counts[bit] = core::concat(names[bit], " ", flagged_[bit]);
  lines.emplace_back("flags", core::join(counts, ", "));
  if (located_ > 0) {
    const auto rms = [&](int i) {
      return run::fixed_point(std::sqrt(squared_offsets_[i] / static_cast<double>(located_)), 2);
    };
    lines.emplace_back(
        "offsets", core::concat("rms ", rms(0), " and ", rms(1), " pixels in x and y, ", rms(2),
                                " frames in z, of ", run::counted(located_, "strong reflection")));
  }
  if (const auto gain = gains()) {
    lines.emplace_back("gain",
                       core::concat(run::rounded((*gain)[0], 3), " from the background, and ",
                                    run::rounded((*gain)[1], 3), " in force"));
  }
  if (rows_ == 0) return;

  constexpr int shells = 8;
  const auto mean = [](const Estimate& e) {
    return e.n > 0 ? run::fixed_point(e.significance / static_cast<double>(e.n), 1) : "-";
  };
  lines.emplace_back(
      "", table_line({"d (angstrom)", "predicted", "summed", "I/sigma", "fitted", "I/sigma"}));
  Bin shell;
  std::int64_t before = 0;
  for (const Bin& bin : bins_) {
    shell.merge(bin);
    if (shell.rows == 0 || (before + shell.rows) * shells / rows_ == before * shells / rows_)
      continue;
    lines.emplace_back(
        "", table_line({run::fixed_point(shell.d_max, 2) + " - " + run::fixed_point(shell.d_min, 2),
                        core::to_text(shell.rows), core::to_text(shell.summed.n),
                        mean(shell.summed), core::to_text(shell.fitted.n), mean(shell.fitted)}));
    before += std::exchange(shell, {}).rows;
  }
}

}  // namespace dekko::bragg
