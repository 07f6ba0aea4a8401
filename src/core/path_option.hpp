/// Lets a list of options have members of type std::filesystem::path. An empty one is not set.
#pragma once

#include <filesystem>

#include "dekko/core/option.hpp"

namespace dekko {

inline void bind_option(Option& option, std::filesystem::path& member) {
  option.is_path = true;
  option.get = [&member] { return member.empty() ? OptionValue{} : OptionValue{member.string()}; };
  option.set_unchecked = [&member](const OptionValue& value) {
    member = std::get<std::string>(value[0]);
  };
}

}  // namespace dekko
