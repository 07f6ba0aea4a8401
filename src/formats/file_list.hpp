#pragma once

#include <filesystem>
#include <set>
#include <vector>

namespace dekko::io {

inline void add_new(std::vector<std::filesystem::path>& files,
                    const std::vector<std::filesystem::path>& more) {
  std::set<std::filesystem::path> known(files.begin(), files.end());
  for (const std::filesystem::path& file : more) {
    if (known.insert(file).second) files.push_back(file);
  }
}

}  // namespace dekko::io
