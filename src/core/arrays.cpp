#include "dekko/core/arrays.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/text.hpp"

namespace dekko {

std::string NumberType::name() const {
  if (*this == text_type) return "text";
  return core::concat(kind == 'f' ? "float" : kind == 'i' ? "int" : "uint", 8 * bytes);
}

Array Array::of_texts(std::string name, const std::vector<std::string>& texts) {
  std::vector<char> bytes;
  for (const std::string& text : texts) {
    bytes.insert(bytes.end(), text.c_str(), text.c_str() + text.size() + 1);
  }
  Array array = of(std::move(name), std::move(bytes));
  array.type = text_type;
  return array;
}

std::int64_t Array::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::string_view Array::group() const {
  const std::size_t end = name.find_last_of("/@");
  return std::string_view(name).substr(0, end == std::string::npos ? 0 : end);
}

std::string_view Array::column() const {
  return std::string_view(name).substr(name.find_last_of("/@") + 1);
}

void Array::require(NumberType wanted) const {
  if (type != wanted)
    core::refuse("/", name, ": must be ", wanted.name(), ", but is ", type.name());
}

std::vector<std::string> Array::texts() const {
  require(text_type);
  std::vector<std::string> all;
  const auto* const start = static_cast<const char*>(data);
  for (std::int64_t at = 0; at < size(); at += std::ssize(all.back()) + 1) {
    all.emplace_back(start + at);
  }
  return all;
}

Shape Array::stack() const {
  const std::size_t rank = shape.size();
  if (rank > 3) core::refuse("/", name, ": must have at most 3 dimensions, but has ", rank);
  return {rank > 2 ? shape[0] : 1, rank > 1 ? shape[rank - 2] : 1, rank > 0 ? shape.back() : 1};
}

Array& Arrays::add(Array array) {
  for (Array& old : arrays_) {
    if (old.name == array.name && !(old.place && array.place)) return old = std::move(array);
  }
  return arrays_.emplace_back(std::move(array));
}

void Arrays::add(const Arrays& more, const std::string& prefix) {
  for (Array array : more) {
    array.name.insert(0, prefix);
    add(std::move(array));
  }
}

const Array* Arrays::find(std::string_view name) const {
  const auto found = std::ranges::find(arrays_, name, &Array::name);
  return found == end() ? nullptr : &*found;
}

const Array& Arrays::at(std::string_view name) const {
  if (const Array* const array = find(name)) return *array;
  core::refuse("/", name, ": is missing");
}

bool Arrays::has_group(std::string_view group) const {
  return std::any_of(begin(), end(), [&](const Array& array) { return array.group() == group; });
}

Arrays Arrays::under(std::string_view prefix) const {
  Arrays found;
  for (const Array& array : arrays_) {
    if (array.name.starts_with(prefix))
      found.arrays_.emplace_back(array).name.erase(0, prefix.size());
  }
  return found;
}

Arrays Arrays::take(std::string_view name) {
  const auto first = std::stable_partition(begin(), end(), [&](const Array& array) {
    return !array.name.starts_with(name) ||
           (array.name.size() > name.size() && array.name[name.size()] != '/');
  });
  Arrays taken;
  taken.arrays_.assign(std::make_move_iterator(first), std::make_move_iterator(end()));
  arrays_.erase(first, end());
  return taken;
}

}  // namespace dekko
