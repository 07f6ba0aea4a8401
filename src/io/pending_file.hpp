#pragma once

#include <filesystem>
#include <string_view>

namespace dekko::io {

/// A file that is written under a temporary name and takes its real one only when whole, so that a
/// failed or killed run never damages an earlier output.
class PendingFile {
 public:
  /// Throws InputError if `path` cannot be written.
  explicit PendingFile(const std::filesystem::path& path);
  /// Removes the temporary file, unless committed.
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  const std::filesystem::path& temporary() const { return temporary_; }

  /// Writes all of the file, and commits it.
  void commit_with(std::string_view bytes);

  /// Flushes the temporary file to its disk and renames it.
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
};

/// Has the system start to write a file to its disk, so that `commit` waits less. Only a hint.
void start_flushing(const std::filesystem::path& temporary);

/// The name of a file that goes with an output. It lies where a symbolic link leads, and is cut to
/// leave room for the suffix.
std::filesystem::path name_beside(const std::filesystem::path& output, std::string_view suffix);

/// Removes the other temporary files of the same output, unless a living run has them locked.
void remove_abandoned_attempts(const std::filesystem::path& temporary);

/// Whether two names lead to one file, or will once it is written.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace dekko::io
