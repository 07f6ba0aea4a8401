/// JSON as Python writes it, and the paths that DIALS keeps in it.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "bragg/geometry.hpp"
#include "core/text.hpp"

namespace dekko::io {

using Json = nlohmann::json;

/// A bare NaN or Infinity becomes a text, which `python_json_text` turns back. Throws InputError,
/// without the file's name.
Json read_python_json(const std::filesystem::path& path);
std::string python_json_text(const Json& json);

/// Expands ~ and $VARIABLE as DIALS does. A relative path starts beside the list.
std::filesystem::path path_in_list(const std::filesystem::path& list, const std::string& text);

/// A value, and the way to it for messages.
class JsonField {
 public:
  JsonField(const Json& value, std::string name) : value_(&value), name_(std::move(name)) {}

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    core::refuse(name_, name_.empty() ? "" : " ", parts...);
  }

  /// A null, an empty list and an empty text count as absent.
  std::optional<JsonField> find(const std::string& key) const {
    if (!value_->is_object()) refuse("must be a JSON object");
    const auto found = value_->find(key);
    if (found == value_->end() || found->empty()) return std::nullopt;
    if (found->is_string() && found->get_ref<const std::string&>().empty()) return std::nullopt;
    return JsonField(*found, name_.empty() ? key : name_ + "." + key);
  }
  JsonField operator[](const std::string& key) const {
    if (auto found = find(key)) return *found;
    refuse("has no ", key);
  }
  std::int64_t size() const {
    if (!value_->is_array()) refuse("must be a list");
    return std::ssize(*value_);
  }
  JsonField at(std::int64_t index) const {
    if (index < 0 || index >= size()) refuse("has no entry ", index);
    return {(*value_)[index], core::concat(name_, "[", index, "]")};
  }

  bool is_true() const { return *value_ == true; }
  bool is_number() const { return value_->is_number(); }
  double number() const {
    if (!is_number()) refuse("must be a number");
    return value_->get<double>();
  }
  double number_or(const std::string& key, double otherwise) const {
    const std::optional<JsonField> found = find(key);
    return found ? found->number() : otherwise;
  }
  int integer() const {
    const double value = number();
    if (!(std::abs(value) <= 1e9) || value != std::floor(value))
      refuse("must be an integer of up to 9 digits");
    return static_cast<int>(value);
  }
  template <std::size_t N>
  std::array<double, N> numbers() const {
    if (size() != N) refuse("must be ", N, " numbers");
    std::array<double, N> values{};
    for (std::size_t i = 0; i < N; ++i) {
      values[i] = (*value_)[i].is_number() ? (*value_)[i].get<double>() : at(i).number();
    }
    return values;
  }
  bragg::Vector3 vector() const { return bragg::as_eigen(numbers<3>()); }
  std::string text() const {
    if (!value_->is_string()) refuse("must be text");
    return value_->get<std::string>();
  }
  std::string text_or(const std::string& key, const std::string& otherwise) const {
    const std::optional<JsonField> found = find(key);
    return found ? found->text() : otherwise;
  }

 private:
  const Json* value_;
  std::string name_;
};

}  // namespace dekko::io
