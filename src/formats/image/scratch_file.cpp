#include "formats/image/scratch_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "core/text.hpp"
#include "formats/positioned_io.hpp"

namespace dekko::io {
namespace {

const char* temporary_folder() {
  const char* const named = std::getenv("TMPDIR");
  return named != nullptr && *named != '\0' ? named : "/tmp";
}

}  // namespace

ScratchFile::ScratchFile(const std::filesystem::path& folder, std::string purpose)
    : folder_(folder), purpose_(std::move(purpose)) {
  std::string name = folder / ".dekko.XXXXXX";
  descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail(errno);
  ::unlink(name.c_str());
}

ScratchFile::ScratchFile(std::string purpose)
    : ScratchFile(temporary_folder(), std::move(purpose)) {}

ScratchFile::~ScratchFile() { ::close(descriptor_); }

std::filesystem::path ScratchFile::path() const { return core::concat("/dev/fd/", descriptor_); }

void ScratchFile::write(std::int64_t offset, std::span<const char> bytes) {
  if (const int error = transfer_at(descriptor_, offset, bytes)) fail(error);
  size_ = std::max(size_, offset + std::ssize(bytes));
}

void ScratchFile::read(std::int64_t offset, std::span<char> bytes) const {
  if (const int error = transfer_at(descriptor_, offset, bytes)) fail(error);
}

void ScratchFile::fail(int error) const {
  throw std::runtime_error(
      core::concat(purpose_, ": its scratch file in ", folder_.string(),
                   " fails: ", std::generic_category().message(error == ends_early ? EIO : error)));
}

}  // namespace dekko::io
