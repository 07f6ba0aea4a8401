/// Where `dekko integrate`'s finished rows go, beside the HDF5 file: the MTZ file and the summary.
#pragma once

#include <map>

#include "cli/integrate_input.hpp"

namespace dekko::cli {

/// The reflections of whole experiments.
struct FinishedRows {
  HostTable<bragg::Predictions> predictions;
  HostTable<bragg::Intensities> intensities;
  std::vector<double> sigma_m;

  void list_results(Archive& archive) { archive(predictions, intensities, sigma_m); }
  void write(io::Hdf5Writer& output) const {
    output.append(predictions);
    output.append(intensities);
  }
  /// A copy of one experiment's.
  FinishedRows of_experiment(std::int64_t event) const;
};

class RowTotals {
 public:
  /// Throws InputError if an MTZ file is wanted but could not describe the experiments.
  RowTotals(const IntegrateInput& input, std::filesystem::path mtz);

  /// In the order of the experiments.
  void add(const FinishedRows& rows);
  void finish(io::Hdf5Writer& output);
  std::vector<SideOutput> side_outputs();

  std::string summary() const;
  bool mostly_gaussian() const { return 2 * flagged_.back() > rows_; }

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

  std::string resolution_table() const;

  const IntegrateInput& input_;
  std::filesystem::path mtz_path_;
  std::optional<io::UnmergedMtz> mtz_;
  std::vector<double> sigma_m_;
  std::int64_t rows_ = 0;
  std::array<std::int64_t, 9> flagged_{};  ///< By bit.
  /// Narrow bins of log d from 2^10 angstrom down, as the range is not known ahead.
  std::vector<Bin> bins_ = std::vector<Bin>(1024);
};

}  // namespace dekko::cli
