/// Names that a user may have misspelt.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dekko::io {

/// "; did you mean NAME?" for the nearest of `names`, with `prefix` before it.
std::string suggestion(std::string_view unknown, const std::vector<std::string>& names,
                       std::string_view prefix = "");

/// A warning for each of a group's `members` that is not `known`, but whose name is near a known
/// one that the group lacks. `group` is its path, with no slash at the end.
std::vector<std::string> near_name_warnings(const std::string& group,
                                            const std::vector<std::string>& members,
                                            const std::vector<std::string>& known);

}  // namespace dekko::io
