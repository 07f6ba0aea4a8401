/// The series of an input, one after another, as the items of a plan.
#pragma once

#include "bragg/pipeline/surveyor.hpp"
#include "dekko/run/pipeline.hpp"

namespace dekko::bragg {

struct Stretch {
  run::ItemRange own(run::ItemRange items) const { return {items.first - first_item, items.count}; }
  /// The first item of one of its own blocks.
  std::int64_t item_of(int block) const {
    return first_item + input->blocks().start(block) - input->blocks().first_frame;
  }
  /// Otherwise they are part of a sweep, and yield slices.
  bool finishes_rows(run::ItemRange items) const {
    return !input->is_sweep() || items.count == input->blocks().frames;
  }
  std::int64_t item_bytes(std::int64_t item) const {
    return input->pixel_bytes() + input->slice_bytes(item - first_item);
  }

  std::unique_ptr<Input> input;
  std::unique_ptr<Surveyor> surveyor;
  Blocks blocks;  ///< The input's, unless a benchmark has repeated them.
  std::int64_t first_item;
  int first_block;
  bool has_rows = false;
};

class Stretches {
 public:
  Stretches() = default;
  /// The options, the model and the source must outlive it.
  Stretches(const AllOptions& options, Model& model, run::Source& source, bool may_grow);

  std::vector<Stretch>& all() { return all_; }
  const std::vector<Stretch>& all() const { return all_; }
  Stretch& holding(std::int64_t item) { return all_[index_holding(item)]; }
  const Stretch& holding(std::int64_t item) const { return all_[index_holding(item)]; }
  /// Whether rows are finished in the order of the experiments.
  bool is_in_order() const { return is_in_order_; }

  std::int64_t unit_end(std::int64_t item) const;
  run::Origin origin_of(std::int64_t item) const;
  /// The experiments that come before an item, if they are in order.
  std::int64_t experiments_before(std::int64_t item) const;

  /// The items of the run's part. Throws InputError for what cannot be cut.
  run::ItemRange chosen(const run::Setting& setting, const FileOptions& files) const;
  /// A block cannot be split, so the default limit rises to hold one. Throws MemoryLimitError.
  std::int64_t memory_for_a_block(const run::Setting& setting) const;

 private:
  std::size_t index_holding(std::int64_t item) const;

  std::vector<Stretch> all_;
  bool is_in_order_ = true;
};

}  // namespace dekko::bragg
