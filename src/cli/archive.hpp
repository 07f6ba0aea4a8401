/// A batch's results as bytes, for another rank or for a resumed run.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace dekko::cli {

/// `archive(a, b, c)` saves its arguments or loads them, so one list serves both ways. It takes
/// - numbers, and plain structs and arrays of them, which must hold no pointer;
/// - a HostTable, or any struct from DEKKO_DECLARE_COLUMNS;
/// - a struct with a member function `void list_results(Archive&)`;
/// - a std::string, or a std::vector or std::optional of any of these.
class Archive {
 public:
  /// Saves the next `size` bytes from `data`, or loads them there.
  using Transfer = std::function<void(char* data, std::size_t size)>;

  explicit Archive(Transfer transfer) : transfer_(std::move(transfer)) {}

  template <class... Members>
  void operator()(Members&... members) {
    (visit(members), ...);
  }

 private:
  template <class T>
  static constexpr bool lists_results = requires(T& value, Archive& archive) {
    value.list_results(archive);
  };
  template <class T>
  static constexpr bool has_columns = requires {
    T::layout;
  };
  template <class T>
  static constexpr bool has_offsets = requires(T& table) {
    table.offsets;
  };

  template <class T>
  void visit(T& value) {
    if constexpr (lists_results<T>) {
      value.list_results(*this);
    } else if constexpr (has_columns<T>) {
      if constexpr (has_offsets<T>) visit(value.offsets);
      T::each_column([this](const auto& /*info*/, auto& column) { this->visit(column); }, value);
    } else {
      static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>,
                    "list this type's members, or give it a function list_results(Archive&)");
      transfer_(reinterpret_cast<char*>(&value), sizeof(T));
    }
  }

  template <class T>
  void visit(std::optional<T>& value) {
    bool present = value.has_value();
    visit(present);
    if (present != value.has_value()) value = present ? std::optional<T>(T{}) : std::nullopt;
    if (value) visit(*value);
  }

  template <class T>
  void visit(std::vector<T>& values) {
    visit_sequence(values);
  }
  void visit(std::string& text) { visit_sequence(text); }

  template <class Sequence>
  void visit_sequence(Sequence& values) {
    using T = typename Sequence::value_type;
    std::uint64_t size = values.size();
    visit(size);
    if (size != values.size()) values.resize(size);
    if constexpr (std::is_trivially_copyable_v<T> && !lists_results<T>) {
      if (size > 0) transfer_(reinterpret_cast<char*>(values.data()), size * sizeof(T));
    } else {
      for (T& value : values) visit(value);
    }
  }

  Transfer transfer_;
};

}  // namespace dekko::cli
