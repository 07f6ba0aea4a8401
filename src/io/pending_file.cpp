#include "io/pending_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <system_error>

#include "core/text.hpp"

namespace dekko::io {

namespace fs = std::filesystem;

PendingFile::PendingFile(const fs::path& path) {
  // Through symbolic links, which the rename would otherwise replace.
  std::error_code error;
  path_ = fs::weakly_canonical(path, error);
  if (error) core::refuse(path.string(), ": cannot be written: ", error.message());
  if (!path_.has_filename() || (fs::exists(path_) && !fs::is_regular_file(path_))) {
    core::refuse(core::quote(path.string()), " cannot be the output: it is not an ordinary file");
  }
  const fs::path name = name_beside(path_, core::concat(".", std::random_device()(), ".partial"));
  const int file = ::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0666);
  if (file < 0) {
    core::refuse(path.string(), ": cannot be written: ", std::generic_category().message(errno));
  }
  ::close(file);
  temporary_ = name;
}

PendingFile::~PendingFile() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void PendingFile::commit() {
  const int file = ::open(temporary_.c_str(), O_WRONLY);
  const int failure = file < 0 || ::fsync(file) != 0 ? errno : 0;
  if (file >= 0) ::close(file);
  if (failure != 0) {
    throw std::system_error(failure, std::generic_category(),
                            path_.string() + ": cannot be written");
  }
  fs::rename(temporary_, path_);
  temporary_.clear();
}

void PendingFile::commit_with(std::string_view bytes) {
  std::ofstream stream(temporary_, std::ios::binary);
  stream.write(bytes.data(), std::ssize(bytes));
  stream.close();
  if (!stream) {
    throw std::system_error(errno, std::generic_category(), path_.string() + ": cannot be written");
  }
  commit();
}

void start_flushing([[maybe_unused]] const fs::path& temporary) {
#if defined(SYNC_FILE_RANGE_WRITE)
  const int file = ::open(temporary.c_str(), O_WRONLY);
  if (file < 0) return;
  ::sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
  ::close(file);
#endif
}

fs::path name_beside(const fs::path& output, std::string_view suffix) {
  std::error_code unwritable;
  const fs::path file = fs::weakly_canonical(output, unwritable);
  return file.parent_path() / core::concat(file.filename().string().substr(0, 200), suffix);
}

void remove_abandoned_attempts(const fs::path& temporary) {
  std::error_code ignored;
  for (const fs::path& other :
       fs::directory_iterator(fs::absolute(temporary).parent_path(), ignored)) {
    const std::string number = other.stem().extension().string();
    if (other.extension() != temporary.extension() || other.filename() == temporary.filename() ||
        other.stem().stem() != temporary.stem().stem() || number.size() < 2 ||
        number.find_first_not_of("0123456789", 1) != std::string::npos) {
      continue;
    }
    // HDF5 locks a file that it writes.
    const int file = ::open(other.c_str(), O_WRONLY | O_NONBLOCK);
    if (file < 0) continue;
    if (::flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) fs::remove(other, ignored);
    ::close(file);
  }
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing) ||
         fs::weakly_canonical(fs::absolute(a, missing), missing) ==
             fs::weakly_canonical(fs::absolute(b, missing), missing);
}

}  // namespace dekko::io
