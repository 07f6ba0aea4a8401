/// Where an output and the files that go with it lie, and who may read them.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace dekko::io {

/// The absolute name that symbolic links lead to, whether or not it exists yet.
std::filesystem::path destination_of(const std::filesystem::path& path);

/// The name of a file that goes with an output. It lies at the output's destination, and is cut to
/// leave room for the suffix.
std::filesystem::path name_beside(const std::filesystem::path& output, std::string_view suffix);

/// The format other than HDF5 that the name's ending stands for, such as "FITS"; or none.
std::string_view format_named_by(const std::filesystem::path& path);

/// Whether two names lead to one file, or will once it is written.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// The owner, group, mode and access control list of a file, or the defaults if it does not exist.
class FileAccess {
 public:
  explicit FileAccess(const std::filesystem::path& model);

  /// Makes a new file that is open to nobody to whom the model is closed. Returns as open(2) does.
  int create(const std::filesystem::path& path) const;

 private:
  std::optional<struct stat> status_;
  std::string access_list_;
};

}  // namespace dekko::io
