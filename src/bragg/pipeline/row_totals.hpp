/// What the summary and the warnings say of finished rows.
#pragma once

#include "dekko/bragg/columns.hpp"
#include "dekko/run/pipeline.hpp"

namespace dekko::bragg {

/// Of these events: how many rows they have, how many are fitted, and their mean I/sigma.
std::string rows_in_words(const Arrays& rows, const std::vector<int>& events);

class RowTotals {
 public:
  void add(const Arrays& rows, bool by_resolution);

  /// Takes the estimates of the gain from a batch's "profiles".
  void add_gains(const Arrays& results, double in_force);

  std::int64_t rows() const { return rows_; }
  void warn(bool learns_profiles, std::vector<std::string>& warnings) const;
  /// The flags, the centroids, the gain, and the table of resolution.
  void summarize(run::Notes::Lines& lines) const;

 private:
  struct Estimate {
    std::int64_t n = 0;
    double significance = 0;  ///< The sum of I/sigma.
  };
  struct Bin {
    std::int64_t rows = 0;
    double d_max = 0, d_min = infinity;
    Estimate summed, fitted;

    void merge(const Bin& other);
  };

  void add_offsets(const Arrays& rows);
  std::int64_t flagged(int flag) const;
  /// Of the median block: its estimate, and the gain in force.
  std::optional<Pair<double>> gains() const;

  std::int64_t rows_ = 0;
  std::array<std::int64_t, 12> flagged_{};  ///< By bit.
  std::int64_t located_ = 0;                ///< Strong, whole reflections with a centroid.
  std::array<double, 3> squared_offsets_{};
  std::vector<Pair<double>> gains_;
  /// Narrow bins of log d from 2^10 angstrom down, as the range is not known ahead.
  std::vector<Bin> bins_;
};

}  // namespace dekko::bragg
