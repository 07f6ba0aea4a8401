/// Arrays as bytes, for another rank or for a resumed run.
#pragma once

#include <functional>
#include <vector>

#include "dekko/run/source.hpp"

namespace dekko::run {

using Bytes = std::vector<char>;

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
