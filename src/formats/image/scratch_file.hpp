#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace dekko::io {

/// Room on a disk for what may not fit the memory. It has no name, so nothing of it outlives a run.
class ScratchFile {
 public:
  /// A failure names `purpose`, the file for which the room is needed.
  ScratchFile(const std::filesystem::path& folder, std::string purpose);
  /// In the folder that TMPDIR names.
  explicit ScratchFile(std::string purpose);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  std::int64_t size() const { return size_; }
  /// By which a library can open it.
  std::filesystem::path path() const;

  void write(std::int64_t offset, std::span<const char> bytes);
  void append(std::span<const char> bytes) { write(size_, bytes); }
  void read(std::int64_t offset, std::span<char> bytes) const;

 private:
  [[noreturn]] void fail(int error) const;

  std::filesystem::path folder_;
  std::string purpose_;
  int descriptor_ = -1;
  std::int64_t size_ = 0;
};

}  // namespace dekko::io
