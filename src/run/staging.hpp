/// Arrays as the algorithms' Views, and back, without a copy where the device can read them.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <set>

#include "dekko/core/table.hpp"
#include "run/tables.hpp"

namespace dekko::run {

/// The input of one batch after another. A GPU gets copies of those of the host's arrays that were
/// not sent ahead, in memory that only grows, and keeps one that a source gives again.
class Staging {
 public:
  /// Waits for the device to start.
  const ExecutionSpace& exec();

  const void* resident(const Array& array);
  /// Is valid until the next copy under that name.
  Array copy(const Array& array);

  template <class T>
  View<const T> view(const Array& array) {
    array.require(NumberType::of<T>());
    return View<const T>(static_cast<const T*>(resident(array)), array.size());
  }

  /// Takes the required columns, and the optional ones that are there. If any are `listed`, it
  /// takes just those.
  template <template <class> class Columns>
  TableView<Columns> table(const Arrays& arrays, const std::set<std::string_view>& listed = {}) {
    TableView<Columns> table;
    const std::string group = core::concat(table.group, "/");
    table.each_column(
        [this, &arrays, &listed, &group](const ColumnInfo& info, auto& column) {
          if (!listed.empty() && !listed.contains(info.name)) return;
          const std::string name = core::concat(group, info.name);
          if (info.presence == Presence::optional && arrays.find(name) == nullptr) return;
          using T = typename std::decay_t<decltype(column)>::non_const_value_type;
          column = this->view<T>(arrays.at(name));
        },
        table);
    if (table.layout == Rows::many_per_event) {
      table.offsets = view<std::int64_t>(arrays.at(group + "offsets"));
    }
    return table;
  }

 private:
  struct Slot {
    View<std::byte> storage;
    std::weak_ptr<const void> source;
    const void* first = nullptr;
    std::int64_t bytes = 0;
  };

  std::optional<ExecutionSpace> exec_;
  std::map<std::string, Slot> slots_;
};

/// A pipeline's tables of results, which are handed out as they are. Those that everyone has let go
/// of are used again, so that a loop of batches allocates nothing.
template <class Outputs>
class OutputPool {
 public:
  /// Chooses the outputs of the next batch.
  void next() {
    const auto unused = std::find_if(kept_.begin(), kept_.end(),
                                     [](const auto& held) { return held.use_count() <= 1; });
    std::atomic_thread_fence(std::memory_order_acquire);
    current_ = unused != kept_.end() ? unused - kept_.begin() : (current_ + 1) % kept_.size();
    if (kept_[current_].use_count() != 1) kept_[current_] = std::make_shared<Outputs>();
  }

  Outputs* operator->() const { return kept_[current_].get(); }
  Outputs& operator*() const { return *kept_[current_]; }

  /// An array whose values lie in the current outputs, and which keeps them.
  Array held(Array array) const {
    array.owner = kept_[current_];
    array.on_gpu = has_gpu();
    return array;
  }
  template <class T>
  Array held(std::string name, const View<T>& view, std::string_view unit = {}) const {
    Array array = held(Array::over<T>(std::move(name), {view.data(), view.size()}));
    array.unit = unit;
    return array;
  }

  template <template <class> class Columns>
  void list(const Table<Columns>& table, Arrays& arrays) const {
    const std::string group = core::concat(table.group, "/");
    if (table.offsets.size() > 0) arrays.add(held(group + "offsets", table.offsets));
    table.each_column(
        [this, &group, &arrays](const ColumnInfo& info, const auto& column) {
          arrays.add(this->held(core::concat(group, info.name), column, info.unit));
        },
        table);
  }

 private:
  /// One is written, or held by the caller, while the next is made.
  std::array<std::shared_ptr<Outputs>, 2> kept_;
  std::size_t current_ = 0;
};

}  // namespace dekko::run
