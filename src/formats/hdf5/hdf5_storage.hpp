/// Where a dataset's values lie. HDF5 gives fill values, without a word, for whatever it cannot
/// find, and never returns from a virtual dataset that contains itself.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "formats/hdf5/hdf5_handle.hpp"

namespace dekko::io {

struct Storage {
  /// The dataset's own file, and the sources of a virtual one.
  std::vector<std::filesystem::path> files;
  /// Why it must not be read, or nothing.
  std::string fault;
};

inline void add_new(std::vector<std::filesystem::path>& files,
                    const std::vector<std::filesystem::path>& more) {
  for (const std::filesystem::path& file : more) {
    if (std::find(files.begin(), files.end(), file) == files.end()) files.push_back(file);
  }
}

/// The caller holds an Hdf5Lock for both.
Storage storage_of(hid_t dataset);
std::filesystem::path file_holding(hid_t object);

}  // namespace dekko::io
