/// Brings the batches' results into the order of the experiments, and keeps what is told of them.
#pragma once

#include "bragg/pipeline/row_totals.hpp"
#include "bragg/pipeline/stretches.hpp"

namespace dekko::bragg {

class FinishedRows {
 public:
  /// Before each source of a run. All three must outlive the calls below.
  void start(const Model& model, Stretches& stretches, const run::Setting& setting);

  /// As `Pipeline::merge`.
  void merge(run::ItemRange items, Arrays& results);
  /// Whether a sweep has only its slices so far.
  bool has_slices() const;
  /// Joins those slices, and returns what has not been written yet.
  Arrays finish(const IntegrateOptions& options);
  /// When the source may be gone.
  void report(const IntegrateOptions& options, run::Notes& notes) const;

 private:
  /// Takes the rows of these experiments out of the results, until all can be put in order.
  void keep_for_later(Arrays& results, const std::vector<int>& experiments);
  void count(const Arrays& rows);
  void describe_sweeps(const Arrays& rows, const IntegrateOptions& options);

  const Model* model_ = nullptr;
  Stretches* stretches_ = nullptr;
  int threads_ = 1;
  const run::Setting* setting_ = nullptr;

  std::vector<Arrays> unordered_;  ///< By experiment, if they do not come in order.
  RowTotals totals_;
  std::vector<double> sigma_m_;
  HostTable<Rocking> last_rocking_;
  std::int64_t near_axis_ = 0;
  run::Notes of_sweeps_;
};

}  // namespace dekko::bragg
