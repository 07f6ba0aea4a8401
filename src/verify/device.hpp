/// What the areas' jobs share: ways to the device and back.
#pragma once

#include "dekko/core/table.hpp"
#include "verify/verify.hpp"

namespace dekko::verify {

/// Hashes `input` too.
template <template <class> class Columns>
Table<Columns> upload(const HostTable<Columns>& input, Hashes& hashes) {
  hashes.add_input(input);
  Table<Columns> table;
  table.upload(ExecutionSpace(), input);
  ExecutionSpace().fence();
  return table;
}

template <class T>
View<T> upload(const std::vector<T>& input, Hashes& hashes) {
  hashes.add("input", input);
  View<T> view(Kokkos::view_alloc(Kokkos::WithoutInitializing, "dekko::verify"), input.size());
  detail::copy_in(ExecutionSpace(), view, input);
  ExecutionSpace().fence();
  return view;
}

template <class... Tables>
void add_tables(Hashes& hashes, const Tables&... tables) {
  (hashes.add(tables.download(ExecutionSpace())), ...);
}

/// Passes over an empty one.
template <class T>
void add_view(Hashes& hashes, const std::string& name, const View<T>& view) {
  std::vector<std::remove_const_t<T>> values;
  detail::copy_out(ExecutionSpace(), values, view);
  ExecutionSpace().fence();
  if (!values.empty()) hashes.add(name, values);
}

}  // namespace dekko::verify
