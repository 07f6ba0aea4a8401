/// Arrays as bytes, for another rank or for a resumed run.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "dekko/run/source.hpp"

namespace dekko::run {

using Bytes = std::vector<char>;

/// Of such an array only the description is stored.
inline bool lacks_values(const Array& array) { return array.data == nullptr && array.size() > 0; }

/// Whether `arrays` has those very values, under that name.
inline bool is_among(const Array& array, const Arrays& arrays) {
  return std::ranges::any_of(arrays, [&](const Array& other) {
    return other.data == array.data && other.name == array.name && other.shape == array.shape;
  });
}

/// Calls `take` with one piece after another. The arrays must be on the host.
void each_piece(const Arrays& arrays, const std::function<void(std::span<const char>)>& take);
Bytes pack(const Arrays& arrays);
/// The arrays own the bytes, and lie in them.
Arrays unpack(Bytes bytes);

/// A few numbers under a name that no result has.
inline Array numbers(std::vector<std::int64_t> values) { return Array::of("#", std::move(values)); }
inline std::span<const std::int64_t> numbers_in(const Arrays& arrays) {
  return arrays.at("#").span<std::int64_t>();
}

}  // namespace dekko::run
