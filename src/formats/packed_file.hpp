/// Binary files that may be packed as a whole, such as NAME.cbf.bz2 or NAME.fits.gz.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace dekko::io {

/// Reads a file from its start on, and unpacks gzip or bzip2. Throws InputError, naming the file.
class PackedFile {
 public:
  explicit PackedFile(const std::filesystem::path& path);
  ~PackedFile();
  PackedFile(const PackedFile&) = delete;
  PackedFile& operator=(const PackedFile&) = delete;

  bool is_packed() const;
  /// Returns how many bytes it has read, which is fewer only at the end of the file.
  std::size_t read(std::span<char> to);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dekko::io
