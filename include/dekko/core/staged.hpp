/// The host memory that batches are read into and written from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "dekko/core/columns.hpp"

namespace dekko {

/// Uninitialized. During a run, a large block serves one batch after another, so that its pages
/// are faulted in, and pinned for a GPU, only once.
std::shared_ptr<std::byte> staging_memory(std::size_t bytes);

/// A column of fixed length in such memory. A copy shares the values.
template <class T>
class Staged {
 public:
  using value_type = T;

  Staged() = default;
  explicit Staged(std::size_t size) : memory_(staging_memory(size * sizeof(T))), size_(size) {}

  std::size_t size() const { return memory_ ? size_ : 0; }
  bool empty() const { return size() == 0; }
  T* data() const { return reinterpret_cast<T*>(memory_.get()); }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  T& operator[](std::size_t i) const { return data()[i]; }
  const std::shared_ptr<std::byte>& memory() const { return memory_; }

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t size_ = 0;
};

namespace detail {
struct StagedStorage {
  template <class T>
  using Array = Staged<T>;
};
}  // namespace detail

/// A batch of events as a reader gives it. Event e has rows offsets[e] to offsets[e + 1].
template <template <class> class Columns>
struct StagedTable : Columns<detail::StagedStorage> {
  std::vector<std::int64_t> offsets{0};

  std::int64_t events() const { return static_cast<std::int64_t>(offsets.size()) - 1; }
  std::int64_t rows() const { return offsets.back(); }

  HostTable<Columns> copy() const {
    HostTable<Columns> table;
    table.offsets = offsets;
    this->each_column(
        [](const ColumnInfo&, auto& to, const auto& from) { to.assign(from.begin(), from.end()); },
        table, *this);
    return table;
  }
};

}  // namespace dekko
