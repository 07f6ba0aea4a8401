#include "formats/output_paths.hpp"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <map>

#include "core/text.hpp"

namespace dekko::io {

namespace fs = std::filesystem;

namespace {

constexpr const char* access_list_attribute = "system.posix_acl_access";

}  // namespace

fs::path destination_of(const fs::path& path) {
  constexpr int most_links = 40;  // As in Linux, which then reports the loop.
  std::error_code error;
  fs::path file = fs::absolute(path, error);
  for (int i = 0; i < most_links && fs::is_symlink(file, error); ++i) {
    file = file.parent_path() / fs::read_symlink(file, error);
  }
  const fs::path plain = fs::weakly_canonical(file, error);
  return error ? file : plain;
}

fs::path name_beside(const fs::path& output, std::string_view suffix) {
  const fs::path file = destination_of(output);
  return file.parent_path() / core::concat(file.filename().string().substr(0, 200), suffix);
}

std::string_view format_named_by(const fs::path& path) {
  static const std::map<std::string_view, std::string_view> formats{
      {".arrow", "Arrow"},
      {".bz2", "bzip2"},
      {".cbf", "CBF"},
      {".csv", "CSV"},
      {".expt", "DIALS's experiments"},
      {".feather", "Arrow"},
      {".fit", "FITS"},
      {".fits", "FITS"},
      {".fts", "FITS"},
      {".fz", "compressed FITS"},
      {".gz", "gzip"},
      {".jpeg", "JPEG"},
      {".jpg", "JPEG"},
      {".json", "JSON"},
      {".mtz", "MTZ"},
      {".npy", "NPY"},
      {".npz", "NPZ"},
      {".parquet", "Parquet"},
      {".pdf", "PDF"},
      {".png", "PNG"},
      {".pq", "Parquet"},
      {".refl", "DIALS's reflections"},
      {".root", "ROOT"},
      {".svg", "SVG"},
      {".tif", "TIFF"},
      {".tiff", "TIFF"},
      {".tsv", "CSV"},
      {".txt", "text"},
      {".zarr", "Zarr"}};
  const auto found = formats.find(core::lower_case(path.extension().string()));
  return found != formats.end() ? found->second : "";
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing) || destination_of(a) == destination_of(b);
}

FileAccess::FileAccess(const fs::path& model) {
  struct stat status {};
  if (::stat(model.c_str(), &status) != 0) return;
  status_ = status;
  access_list_.resize(1 << 16);  // The most that an attribute holds.
  access_list_.resize(std::max<ssize_t>(
      ::getxattr(model.c_str(), access_list_attribute, access_list_.data(), access_list_.size()),
      0));
}

int FileAccess::create(const fs::path& path) const {
  const int file =
      ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, status_ ? 0600 : 0666);
  if (file < 0 || !status_) return file;
  mode_t mode = status_->st_mode & 0777;
  // Only root may give a file away, and only a member may choose a group.
  if (::fchown(file, status_->st_uid, status_->st_gid) != 0 &&
      ::fchown(file, -1, status_->st_gid) != 0) {
    mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;  // Our own group gets no more than all others.
  }
  if (access_list_.empty()) {
    ::fremovexattr(file, access_list_attribute);  // The folder may have handed one down.
  } else {
    ::fsetxattr(file, access_list_attribute, access_list_.data(), access_list_.size(), 0);
  }
  ::fchmod(file, mode);
  return file;
}

}  // namespace dekko::io
