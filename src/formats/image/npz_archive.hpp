#pragma once

#include <fstream>
#include <map>

#include "formats/image/image_formats.hpp"

namespace dekko::io {

/// NumPy's .npz: a ZIP archive of NPY files, stored or deflated. Its arrays go by paths, such as
/// "/photo", as in HDF5.
class NpzArchive {
 public:
  static bool is_zip(const std::filesystem::path& path);

  explicit NpzArchive(const std::filesystem::path& path);

  std::vector<std::string> members() const;
  std::unique_ptr<ImageStack> open(const std::string& member, Ranks ranks);

 private:
  struct Member {
    std::int64_t method, checksum, size, packed_size, header;
  };

  std::string bytes_at(std::int64_t offset, std::int64_t n);
  /// Returns the place of the next entry.
  std::int64_t read_entry(std::int64_t offset);
  void inflate_into(ScratchFile& to, const Member& member, const ImageFile& file);
  [[noreturn]] void refuse_as_damaged() const;

  std::filesystem::path path_;
  std::ifstream file_;
  std::int64_t size_;
  std::map<std::string, Member> members_;
};

}  // namespace dekko::io
