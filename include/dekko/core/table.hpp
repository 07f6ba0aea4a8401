/// Tables on the device: what the algorithms take and return.
#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include "dekko/core/columns.hpp"

namespace dekko {

using ExecutionSpace = Kokkos::DefaultExecutionSpace;
using MemorySpace = ExecutionSpace::memory_space;

template <class T>
using View = Kokkos::View<T*, MemorySpace>;

namespace detail {

struct ViewStorage {
  template <class T>
  using Array = View<T>;
};

struct ConstViewStorage {
  template <class T>
  using Array = View<const T>;
};

template <class T>
using HostSpan = Kokkos::View<T*, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>;

/// The first `size` elements of `storage`, which is replaced if it is too short. An eighth is added
/// then, so that batches of about one size do not each allocate.
template <class T>
View<T> front_of(const ExecutionSpace& exec, View<T>& storage, std::int64_t size,
                 const std::string& label) {
  if (static_cast<std::int64_t>(storage.size()) < size) {
    storage = {};
    storage = View<T>(Kokkos::view_alloc(exec, Kokkos::WithoutInitializing, label),
                      static_cast<std::size_t>(size + size / 8));
  }
  return Kokkos::subview(storage, std::pair<std::size_t, std::size_t>(0, size));
}

template <class T>
void copy_in(const ExecutionSpace& exec, const View<T>& to, const std::vector<T>& from) {
  if (!from.empty()) Kokkos::deep_copy(exec, to, HostSpan<const T>(from.data(), from.size()));
}

template <class T, class From>
void copy_out(const ExecutionSpace& exec, std::vector<T>& to, const From& from) {
  to.resize(from.size());
  if (!to.empty()) Kokkos::deep_copy(exec, HostSpan<T>(to.data(), to.size()), from);
}

}  // namespace detail

/// A batch of events that someone else owns: an algorithm's input. Assign any Views to its columns,
/// unmanaged ones included. Event e has rows offsets(e) to offsets(e + 1).
template <template <class> class Columns>
struct TableView : Columns<detail::ConstViewStorage> {
  View<const std::int64_t> offsets;

  std::int64_t events() const { return std::max<std::int64_t>(offsets.size(), 1) - 1; }
};

/// A batch of events that owns its memory, which only grows: an algorithm's output.
template <template <class> class Columns>
class Table : public Columns<detail::ViewStorage> {
 public:
  View<std::int64_t> offsets;  ///< Stays empty in a table with one row per event.

  std::int64_t events() const { return events_; }
  std::int64_t rows() const { return rows_; }

  /// Sets the lengths of `offsets` and the required columns, and empties the optional ones.
  /// The contents are undefined.
  void resize(const ExecutionSpace& exec, std::int64_t events, std::int64_t rows) {
    events_ = events;
    rows_ = rows;
    if (this->layout == Rows::many_per_event) {
      offsets = detail::front_of(exec, offset_storage_, events + 1, label("offsets"));
    }
    this->each_column(
        [&](const ColumnInfo& info, auto& column, auto& storage) {
          column = {};
          if (info.presence == Presence::optional) return;
          column = detail::front_of(exec, storage, rows, label(info.name));
        },
        *this, storage_);
  }

  /// Queues a copy of `host` on `exec`; `host` must live until `exec` has been fenced.
  void upload(const ExecutionSpace& exec, const HostTable<Columns>& host) {
    resize(exec, host.events(), host.rows());
    if (this->layout == Rows::many_per_event) detail::copy_in(exec, offsets, host.offsets);
    this->each_column(
        [&](const ColumnInfo& info, auto& column, auto& storage, const auto& values) {
          column = detail::front_of(exec, storage, values.size(), label(info.name));
          detail::copy_in(exec, column, values);
        },
        *this, storage_, host);
  }

  /// Copies the table to the host and fences `exec`.
  HostTable<Columns> download(const ExecutionSpace& exec) const {
    HostTable<Columns> host;
    if (offsets.size() > 0) {
      detail::copy_out(exec, host.offsets, offsets);
    } else {
      for (std::int64_t e = 1; e <= events_; ++e) host.offsets.push_back(e);
    }
    this->each_column([&](const ColumnInfo&, auto& values,
                          const auto& column) { detail::copy_out(exec, values, column); },
                      host, *this);
    exec.fence();
    return host;
  }

  operator TableView<Columns>() const {  // NOLINT(google-explicit-constructor)
    TableView<Columns> view;
    view.offsets = offsets;
    this->each_column([](const ColumnInfo&, auto& to, const auto& from) { to = from; }, view,
                      *this);
    return view;
  }

 private:
  std::string label(std::string_view column) const {
    return std::string("dekko::") + this->group + "::" + std::string(column);
  }

  Columns<detail::ViewStorage> storage_;
  View<std::int64_t> offset_storage_;
  std::int64_t events_ = 0;
  std::int64_t rows_ = 0;
};

}  // namespace dekko
