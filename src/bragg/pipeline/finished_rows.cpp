#include "bragg/pipeline/finished_rows.hpp"

namespace dekko::bragg {

using core::concat;
using run::ItemRange;

namespace {

bool waits_for_rows(const Stretch& s) { return s.input->is_sweep() && !s.has_rows; }

/// The memory limit does not count a sweep's slices.
Arrays joined_slices(Input& input, const IntegrateOptions& options) {
  Series blind;
  blind.detector =
      std::make_shared<Detector>(Detector{1, 1, {}, 0, 0, input.series().detector->gain});
  Device device(options, blind, unlimited_memory);
  device.load_targets(input.sweep());
  Arrays slices;
  slices.add_table(input.sweep_rows().take_slices());
  device.combine(slices);
  const Arrays rows = device.rows(input.sweep());
  run::wait_for_device();
  return run::on_host(rows);
}

}  // namespace

void FinishedRows::start(const Model& model, Stretches& stretches, const run::Setting& setting) {
  if (!setting.continues) *this = {};
  model_ = &model;
  threads_ = run::host_threads();
  stretches_ = &stretches;
  setting_ = &setting;
  unordered_.clear();
}

void FinishedRows::merge(ItemRange items, Arrays& results) {
  Stretch& s = stretches_->holding(items.first);
  const ItemRange own = s.own(items);
  totals_.add_gains(results, s.input->series().detector->gain);
  if (!s.finishes_rows(items)) {
    return s.input->sweep_rows().keep(s.input->frame_of(own.first), static_cast<int>(own.count),
                                      run::on_host(results.take("slices")), threads_);
  }
  s.has_rows = true;
  if (stretches_->is_in_order()) return count(results);
  keep_for_later(results, s.input->experiments_on(own));
}

void FinishedRows::keep_for_later(Arrays& results, const std::vector<int>& experiments) {
  const Arrays rows = run::on_host(results.take("reflections"));
  const Arrays rocking = run::on_host(results.take("rocking"));
  const auto ends = run::values_of<std::int64_t>(rows.at("reflections/offsets"));
  unordered_.resize(model_->geometry.experiments.size());
  for (std::int64_t i = 0; i < std::ssize(experiments); ++i) {
    const ItemRange own{ends[i], ends[i + 1] - ends[i]};
    Arrays& one = unordered_[experiments[i]] = {};
    for (const Array& column : rocking) {
      if (!column.is_offsets()) one.add(run::sliced(column, {i, 1}));
    }
    for (const Array& column : rows) {
      one.add(column.is_offsets() ? Array::of<std::int64_t>(column.name, {0, own.count})
                                  : run::sliced(column, own));
    }
  }
}

void FinishedRows::count(const Arrays& rows) {
  totals_.add(rows, setting_->summarizes);
  if (!setting_->summarizes && setting_->output.empty() &&
      !stretches_->all()[0].input->predicts_sweep()) {
    return;
  }
  last_rocking_ = run::host_table<HostTable<Rocking>>(rows);
  sigma_m_.insert(sigma_m_.end(), last_rocking_.sigma_m.begin(), last_rocking_.sigma_m.end());
}

bool FinishedRows::has_slices() const {
  return std::ranges::any_of(stretches_->all(), waits_for_rows);
}

Arrays FinishedRows::finish(const IntegrateOptions& options) {
  const bool is_in_order = stretches_->is_in_order();
  Arrays rows;
  for (const Stretch& s : stretches_->all()) {
    if (!waits_for_rows(s)) continue;
    rows = joined_slices(*s.input, options);
    if (!is_in_order) keep_for_later(rows, s.input->series().experiments);
  }
  if (!is_in_order) rows = run::joined(std::exchange(unordered_, {}));
  if (!rows.empty()) count(rows);
  describe_sweeps(rows, options);
  if (!setting_->output.empty()) rows.add(Array::of("reflections@sigma_m", sigma_m_));
  return rows;
}

/// The sweeps of a geometry are finished together, so `last_rocking_` has all its experiments.
void FinishedRows::describe_sweeps(const Arrays& rows, const IntegrateOptions& options) {
  of_sweeps_ = {};
  near_axis_ = 0;
  int sweep = 0;
  for (const Stretch& s : stretches_->all()) {
    const Input& input = *s.input;
    if (!input.predicts_sweep()) continue;
    near_axis_ += input.near_axis();
    const std::vector<int>& experiments = input.series().experiments;
    if (setting_->summarizes && !stretches_->is_in_order()) {
      const Blocks& blocks = input.blocks();
      of_sweeps_.summary.emplace_back(
          concat("sweep ", sweep++),
          concat(input.source().origin(input.lead()).prefix(), "frames ", blocks.first_frame,
                 " to ", blocks.start(blocks.count) - 1, ", ", rows_in_words(rows, experiments)));
    }
    for (std::size_t k = 0; k < experiments.size(); ++k) {
      const int i = experiments[k];
      const double given = model_->geometry.experiments[i].crystal.sigma_m;
      const double width = last_rocking_.sigma_m[i];
      const std::string degrees = concat(run::rounded(width, 3), " degrees");
      of_sweeps_.summary.emplace_back(
          "rocking",
          concat("sigma-m ", degrees, given > 0 ? concat(", from ", run::rounded(given, 3)) : ""));
      if (given == 0 && last_rocking_.significance[i] == 0 && options.fit_rocking) {
        of_sweeps_.warnings.push_back(concat("experiment ", i, " has too few spots to show the ",
                                             "width of its rocking curve, which is taken as ",
                                             degrees, "; give sigma-m"));
      } else if (width > 1.5 * input.widths()[k]) {
        of_sweeps_.warnings.push_back(concat("experiment ", i, " has a rocking curve of ", degrees,
                                             ", which its first frames did not show, so its ",
                                             "reflections are partial; give that as sigma-m"));
      }
    }
  }
}

void FinishedRows::report(const IntegrateOptions& options, run::Notes& notes) const {
  totals_.warn(options.profile == Profile::learned, notes.warnings);
  run::append(notes.warnings, of_sweeps_.warnings);
  if (!setting_->summarizes) return;
  std::string rows = run::counted(totals_.rows(), "reflection");
  if (near_axis_ > 0) rows += concat("; min-zeta dropped ", near_axis_, " more");
  notes.summary.emplace_back("rows", rows);
  totals_.summarize(notes.summary);
  notes.summary.insert(notes.summary.end(), of_sweeps_.summary.begin(), of_sweeps_.summary.end());
}

}  // namespace dekko::bragg
