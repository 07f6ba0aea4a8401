#include "core/near_names.hpp"

#include <algorithm>
#include <numeric>

#include "core/text.hpp"

namespace dekko::io {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// Letter case and punctuation count for nothing, and a longer name may have more slips.
bool is_near(std::string_view name, std::string_view known) {
  const auto bare = [](std::string_view text) {
    std::string letters = core::lower_case(text.substr(0, 100));
    std::erase_if(letters, [](unsigned char c) { return std::isalnum(c) == 0; });
    return letters;
  };
  const std::string a = bare(name), b = bare(known);
  const std::size_t distance = edit_distance(a, b);
  const bool swapped = distance == 2 && std::is_permutation(a.begin(), a.end(), b.begin(), b.end());
  return (swapped ? 1 : distance) <= std::min<std::size_t>(b.size() / 4, 2);
}

}  // namespace

std::string suggestion(std::string_view unknown, const std::vector<std::string>& names,
                       std::string_view prefix) {
  const std::string typed = core::lower_case(unknown.substr(0, 100));
  const auto nearest = std::min_element(names.begin(), names.end(), [&](auto& a, auto& b) {
    return edit_distance(typed, a) < edit_distance(typed, b);
  });
  return nearest == names.end() ? "" : core::concat("; did you mean ", prefix, *nearest, "?");
}

std::vector<std::string> near_name_warnings(const std::string& group,
                                            const std::vector<std::string>& members,
                                            const std::vector<std::string>& known) {
  std::vector<std::string> lacking = known;
  std::erase_if(lacking, [&](const auto& name) { return std::ranges::count(members, name) > 0; });
  std::vector<std::string> lines;
  for (const std::string& member : members) {
    const auto is_meant = [&](const std::string& name) { return is_near(member, name); };
    if (std::ranges::count(known, member) > 0 || std::ranges::none_of(lacking, is_meant)) continue;
    lines.push_back(core::concat(group, "/", member, " is not read", suggestion(member, lacking)));
  }
  return lines;
}

}  // namespace dekko::io
