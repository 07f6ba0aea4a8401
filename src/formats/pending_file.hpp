#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace dekko::io {

/// A file that is written under a temporary name and takes its real one only when whole, so that a
/// failed or killed run never damages an earlier output. It keeps the owner and the mode of the
/// file that it replaces, and it follows symbolic links.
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

  /// Writes all of the file.
  void write(std::string_view bytes);
  /// For a library that writes the file and may lock it too. Shows other runs that this one lives.
  void lock_through(int descriptor);

  /// Gives the file a further name, which outlives a failed run. False if the file system cannot.
  bool link_as(const std::filesystem::path& name) const;
  /// Takes the bytes of `earlier` that lie beyond its own. It becomes that very file, for the
  /// library's `descriptor` too, unless that has another name or other rights; then it copies them.
  void take_over(const std::filesystem::path& earlier, int descriptor);

  /// Flushes the files and renames all of them, or none.
  static void commit_together(std::span<const std::unique_ptr<PendingFile>> files);
  static void commit(std::unique_ptr<PendingFile> file) { commit_together({&file, 1}); }

  /// From now on, a signal by which a user or a scheduler ends the process first removes all
  /// temporary files. Signals that are ignored or handled already are left so.
  static void remove_all_on_signals();

 private:
  static void remove_all_and_end(int signal);
  [[noreturn]] void fail(int error) const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
  int replaced_ = -1;             ///< Kept open, as a library may know the file by its first inode.
  PendingFile* older_ = nullptr;  ///< The signal handler's list of all that exist.
};

std::unique_ptr<PendingFile> pending_file_with(const std::filesystem::path& path,
                                               std::string_view bytes);

/// Has the system start to write a file to its disk, so that `commit` waits less. Only a hint.
void start_flushing(const std::filesystem::path& temporary);

/// Removes the temporary files that dead runs have left for this output.
void remove_abandoned_attempts(const std::filesystem::path& output);

}  // namespace dekko::io
