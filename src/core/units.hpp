#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dekko::io {

/// The cause for a refusal, if `given` is plainly another multiple of `expected`. Other spellings
/// are not judged.
std::optional<std::string> unit_fault(std::string_view given, std::string_view expected);

}  // namespace dekko::io
