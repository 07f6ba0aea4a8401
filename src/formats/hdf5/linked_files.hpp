/// Follows HDF5's links by hand, so that each object's file is known.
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

/// For reading, also while a writer in SWMR mode has it. Throws InputError with the cause.
Handle open_hdf5_file(const std::filesystem::path& path);

/// All calls need the Hdf5Lock.
class LinkedFiles {
 public:
  /// HDF5 looks there too, but every sweep's data files have the same names.
  explicit LinkedFiles(bool searches_working_folder = true)
      : searches_working_folder_(searches_working_folder) {}

  /// Nothing if there is no such name. Throws InputError for a link that leads nowhere.
  std::optional<ObjectPlace> find(const ObjectPlace& place) { return find(place, 0); }
  /// A source of the virtual dataset `naming`. Throws InputError if it is not there.
  ObjectPlace follow(const ObjectPlace& naming, const std::string& file, const std::string& name) {
    return follow(naming, search(naming, file, "HDF5_VDS_PREFIX"), name, 0);
  }
  bool has_source(const ObjectPlace& naming, const std::string& file, const std::string& name);
  /// A file of its external storage. Throws InputError if it is not there.
  std::filesystem::path raw_file(const ObjectPlace& naming, const std::filesystem::path& file);
  /// The group or dataset.
  Handle open(const ObjectPlace& place);

  const std::set<std::filesystem::path>& opened() const { return opened_; }

 private:
  std::optional<ObjectPlace> find(const ObjectPlace& place, int hops);
  ObjectPlace follow(const ObjectPlace& naming, const std::filesystem::path& path,
                     const std::string& name, int hops);
  /// If it is nowhere, the place beside the naming file.
  std::filesystem::path search(const ObjectPlace& naming, const std::filesystem::path& file,
                               const char* variable) const;
  hid_t file_at(const std::filesystem::path& path);

  bool searches_working_folder_;
  std::set<std::filesystem::path> opened_;
  std::filesystem::path current_path_;
  Handle current_;
};

}  // namespace dekko::io
