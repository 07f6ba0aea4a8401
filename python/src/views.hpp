/// Arrays as the library's Views, and back, without a copy where the device can read them.
#pragma once

#include <atomic>

#include "dekko/core/table.hpp"
#include "kernel/lanes.hpp"
#include "runtime.hpp"
#include "steps.hpp"

namespace dekko::python {

template <class T>
const T* data_as(const std::string& name, const Array& array) {
  if (array.type != NumberType::of<T>()) {
    core::refuse("/", name, ": must be ", NumberType::of<T>().name(), ", but is ",
                 array.type.name());
  }
  return static_cast<const T*>(array.data);
}

inline void require_column(const std::string& name, const Array& array) {
  if (array.shape.size() != 1)
    core::refuse("/", name, ": must have 1 dimension, but has ", array.shape.size());
}

/// Missing leading axes have length 1.
inline Shape shape_of(const std::string& name, const Array& array) {
  std::vector<std::int64_t> lengths = array.shape;
  if (lengths.size() > 3)
    core::refuse("/", name, ": must have at most 3 dimensions, but has ", lengths.size());
  lengths.insert(lengths.begin(), 3 - lengths.size(), 1);
  return {lengths[0], lengths[1], lengths[2]};
}

/// A copy, for what is read once.
template <class T>
std::vector<T> host_values(const std::string& name, const Array& array) {
  const Array on_host = array.on_gpu ? copy_to_host(array) : array;
  const T* const values = data_as<T>(name, on_host);
  return {values, values + array.size()};
}

/// Likewise, of a HostTable or another struct of vectors. Without offsets, it is one event.
template <class Table>
Table host_table(const Arrays& arrays) {
  Table table;
  std::int64_t rows = -1;
  table.each_column(
      [&](const ColumnInfo& info, auto& column) {
        const std::string name = core::concat(Table::group, "/", info.name);
        if (info.presence == Presence::optional && arrays.find(name) == nullptr) return;
        require_column(name, arrays.at(name));
        column =
            host_values<typename std::decay_t<decltype(column)>::value_type>(name, arrays.at(name));
        if (rows >= 0 && std::ssize(column) != rows) {
          core::refuse("/", name, ": has ", column.size(), " rows, but the columns before it have ",
                       rows);
        }
        rows = std::ssize(column);
      },
      table);
  if constexpr (requires { table.offsets; }) {
    const std::string name = core::concat(Table::group, "/offsets");
    if (Table::layout == Rows::one_per_event) {
      while (table.rows() < rows) table.offsets.push_back(table.rows() + 1);
    } else {
      table.offsets = arrays.find(name) ? host_values<std::int64_t>(name, arrays.at(name))
                                        : std::vector<std::int64_t>{0, rows};
    }
  }
  return table;
}

/// The input of one call after another. A GPU gets copies of the host's arrays.
class Intake {
 public:
  const ExecutionSpace exec = {};

  const std::byte* bytes(const std::string& name, const Array& array) {
    const auto* const data = static_cast<const std::byte*>(array.data);
    const std::int64_t size = array.size() * array.type.bytes;
    if (array.on_gpu == core::on_gpu || size == 0) return data;
    const View<std::byte> copy =
        detail::front_of(exec, copies_[name], size, "dekko::python::input");
    Kokkos::deep_copy(exec, copy, detail::HostSpan<const std::byte>(data, size));
    return copy.data();
  }

  template <class T>
  View<const T> view(const std::string& name, const Array& array) {
    data_as<T>(name, array);
    return View<const T>(reinterpret_cast<const T*>(bytes(name, array)), array.size());
  }

  /// Without offsets, it is one event. Columns that `needed` leaves out may be missing.
  template <template <class> class Columns>
  TableView<Columns> table(const Arrays& arrays, const std::set<std::string_view>& needed = {}) {
    TableView<Columns> table;
    const std::string group = core::concat(table.group, "/");
    std::int64_t rows = 0;
    table.each_column(
        [&](const ColumnInfo& info, auto& column) {
          const std::string name = core::concat(group, info.name);
          const bool must =
              needed.empty() ? info.presence == Presence::required : needed.contains(info.name);
          const Array* const array = must ? &arrays.at(name) : arrays.find(name);
          if (array == nullptr) return;
          require_column(name, *array);
          column = this->view<typename std::decay_t<decltype(column)>::non_const_value_type>(
              name, *array);
          rows = std::max(rows, array->size());
        },
        table);
    if (table.layout == Rows::one_per_event) return table;
    const std::string name = group + "offsets";
    if (const Array* offsets = arrays.find(name)) {
      require_column(name, *offsets);
      table.offsets = view<std::int64_t>(name, *offsets);
    } else {
      std::array<std::int64_t, 2>& whole = one_event_[name] = {0, rows};
      table.offsets = view<std::int64_t>(name, {whole.data(), NumberType::of<std::int64_t>(), {2}});
    }
    return table;
  }

 private:
  std::map<std::string, View<std::byte>> copies_;
  std::map<std::string, std::array<std::int64_t, 2>> one_event_;
};

/// Lists Views as arrays that keep their owner alive.
struct Listing {
  std::shared_ptr<const void> owner;
  Arrays arrays = {};

  template <class T>
  void add(const std::string& name, const View<T>& view, std::vector<std::int64_t> shape = {}) {
    if (shape.empty()) shape = {static_cast<std::int64_t>(view.size())};
    arrays.numbers.insert_or_assign(
        name, Array{view.data(), NumberType::of<T>(), shape, core::on_gpu, owner});
  }

  template <template <class> class Columns>
  void add(const Table<Columns>& table) {
    if (table.offsets.size() > 0) add(core::concat(table.group, "/offsets"), table.offsets);
    table.each_column(
        [&](const ColumnInfo& info, const auto& column) {
          this->add(core::concat(Columns<detail::ViewStorage>::group, "/", info.name), column);
        },
        table);
  }
};

/// Outputs that Python has let go of are used again, so that a loop of calls allocates nothing.
/// `Outputs` has a function `list(Listing&) const`.
template <class Outputs>
class OutputPool {
 public:
  /// Calls fill(outputs), and waits for the device.
  template <class Fill>
  Result make(const ExecutionSpace& exec, const Fill& fill) {
    auto unused = std::find_if(kept_.begin(), kept_.end(),
                               [](const auto& held) { return held.use_count() <= 1; });
    std::atomic_thread_fence(std::memory_order_acquire);
    if (unused == kept_.end()) {
      unused = kept_.begin() + turn_++ % kept_.size();
      unused->reset();
    }
    if (!*unused) *unused = kokkos_owned(std::make_unique<Outputs>());
    const std::shared_ptr<Outputs> outputs = *unused;
    fill(*outputs);
    exec.fence();
    return [outputs] {
      Listing listing{outputs};
      outputs->list(listing);
      return std::move(listing.arrays);
    };
  }

 private:
  /// In `result = step(data)`, the last result lives until the next is made.
  std::array<std::shared_ptr<Outputs>, 2> kept_;
  std::size_t turn_ = 0;
};

}  // namespace dekko::python
