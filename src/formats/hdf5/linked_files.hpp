/// Follows HDF5's links by hand. Left to itself, HDF5 also looks for a linked file in the working
/// directory, and gives fill values for a virtual source that it does not find.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "core/text.hpp"
#include "formats/hdf5/hdf5_handle.hpp"

namespace dekko::io {

/// An object, under a name that leads through no link.
struct ObjectPlace {
  std::filesystem::path file;
  std::string name;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    core::refuse(file.string(), ": ", name, ": ", parts...);
  }
};

/// All calls need the Hdf5Lock.
class LinkedFiles {
 public:
  /// Nothing if there is no such name. Throws InputError for a link that leads nowhere.
  std::optional<ObjectPlace> find(const ObjectPlace& place) { return find(place, 0); }
  /// What `naming` refers to as an object in another file. Throws InputError if it is not there.
  ObjectPlace follow(const ObjectPlace& naming, const std::string& file, const std::string& name) {
    return follow(naming, file, name, 0);
  }
  /// The group or dataset.
  Handle open(const ObjectPlace& place);

  /// For a dataset that HDF5 itself is to read. Throws InputError if that would not end soon, or
  /// give fill values for a missing source.
  static void check_storage(const ObjectPlace& place, hid_t dataset);

  const std::set<std::filesystem::path>& opened() const { return opened_; }

 private:
  std::optional<ObjectPlace> find(const ObjectPlace& place, int hops);
  ObjectPlace follow(const ObjectPlace& naming, const std::string& file, const std::string& name,
                     int hops);
  hid_t file_at(const std::filesystem::path& path);

  std::set<std::filesystem::path> opened_;
  std::filesystem::path current_path_;
  Handle current_;
};

}  // namespace dekko::io
