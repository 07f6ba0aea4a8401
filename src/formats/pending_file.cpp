#include "formats/pending_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <random>
#include <system_error>
#include <utility>
#include <vector>

#include "core/text.hpp"
#include "formats/output_paths.hpp"

namespace dekko::io {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view partial_ending = ".partial";

std::atomic_flag names_are_changing;
PendingFile* newest_pending_file = nullptr;

/// Makes the signal handler wait while files are made, renamed or removed. Allocate nothing under
/// it, as the handler may have interrupted another thread inside malloc.
class SignalsDeferred {
 public:
  SignalsDeferred() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &earlier_);
    while (names_are_changing.test_and_set()) continue;
  }
  ~SignalsDeferred() {
    names_are_changing.clear();
    pthread_sigmask(SIG_SETMASK, &earlier_, nullptr);
  }
  SignalsDeferred(const SignalsDeferred&) = delete;
  SignalsDeferred& operator=(const SignalsDeferred&) = delete;

 private:
  sigset_t earlier_{};
};

fs::path new_temporary_name(const fs::path& output) {
  return name_beside(output, core::concat(".", std::random_device()(), partial_ending));
}

/// A run locks its file before it writes to it. Without that evidence, as on a file system that has
/// no locks, only a file that has long been idle is taken for a dead run's.
bool is_abandoned(const fs::path& temporary) {
  const int file = ::open(temporary.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return false;
  const bool is_empty = ::lseek(file, 0, SEEK_END) <= 0;
  const int error = is_empty ? ENOLCK : ::flock(file, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
  ::close(file);
  if (error == 0 || error == EWOULDBLOCK) return error == 0;
  std::error_code gone;
  const fs::file_time_type written = fs::last_write_time(temporary, gone);
  return !gone && written < fs::file_time_type::clock::now() - std::chrono::hours(1);
}

/// Replaces whatever has that name, in one step.
bool link_over(const fs::path& file, const fs::path& name, const fs::path& output) {
  const fs::path second = new_temporary_name(output);
  const SignalsDeferred deferred;
  const bool is_linked =
      ::link(file.c_str(), second.c_str()) == 0 && ::rename(second.c_str(), name.c_str()) == 0;
  ::unlink(second.c_str());
  return is_linked;
}

}  // namespace

PendingFile::PendingFile(const fs::path& path) : path_(destination_of(path)) {
  const auto refuse = [&](int error) {
    core::refuse(path.string(), ": cannot be written: ", std::generic_category().message(error));
  };
  if (::access(path_.c_str(), W_OK) != 0 && errno != ENOENT) refuse(errno);
  if (!path_.has_filename() || (fs::exists(path_) && !fs::is_regular_file(path_))) {
    core::refuse(core::quote(path.string()), " cannot be the output: it is not an ordinary file");
  }
  temporary_ = new_temporary_name(path_);
  const FileAccess access(path_);
  int error = 0;
  {
    const SignalsDeferred deferred;
    descriptor_ = access.create(temporary_);
    error = errno;
    if (descriptor_ >= 0) older_ = std::exchange(newest_pending_file, this);
  }
  if (descriptor_ < 0) refuse(error);
}

PendingFile::~PendingFile() {
  ::close(descriptor_);
  ::close(replaced_);
  const SignalsDeferred deferred;
  ::unlink(temporary_.c_str());
  PendingFile** link = &newest_pending_file;
  while (*link != this) link = &(*link)->older_;
  *link = older_;
}

void PendingFile::fail(int error) const {
  throw std::system_error(error, std::generic_category(), path_.string() + ": cannot be written");
}

void PendingFile::write(std::string_view bytes) {
  ::flock(descriptor_, LOCK_EX | LOCK_NB);
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0) fail(errno);
    bytes.remove_prefix(written);
  }
}

void PendingFile::lock_through(int descriptor) {
  // A copy of a descriptor shares its lock, and keeps it when the library closes its own.
  const int copy = ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) fail(errno);
  ::close(std::exchange(descriptor_, copy));
  ::flock(descriptor_, LOCK_EX | LOCK_NB);
}

bool PendingFile::link_as(const fs::path& name) const { return link_over(temporary_, name, path_); }

void PendingFile::take_over(const fs::path& earlier, int descriptor) {
  struct stat own {};
  struct stat other {};
  if (::fstat(descriptor_, &own) != 0 || ::lstat(earlier.c_str(), &other) != 0) fail(errno);
  std::string start(own.st_size, '\0');
  if (::pread(descriptor_, start.data(), start.size(), 0) != own.st_size) fail(errno);
  const bool is_alike =
      own.st_mode == other.st_mode && own.st_uid == other.st_uid && own.st_gid == other.st_gid;
  if (other.st_nlink == 1 && is_alike && link_over(earlier, temporary_, path_)) {
    replaced_ = std::exchange(descriptor_, ::open(temporary_.c_str(), O_RDWR | O_CLOEXEC));
    if (descriptor_ < 0 || ::dup2(descriptor_, descriptor) < 0) fail(errno);
    ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    ::lseek(descriptor, ::lseek(replaced_, 0, SEEK_CUR), SEEK_SET);
    ::flock(descriptor_, LOCK_EX | LOCK_NB);
  } else {
    std::error_code error;
    fs::copy_file(earlier, temporary_, fs::copy_options::overwrite_existing, error);
    if (error) fail(error.value());
    ::fchmod(descriptor_, own.st_mode & 0777);
  }
  if (::pwrite(descriptor_, start.data(), start.size(), 0) != own.st_size) fail(errno);
}

void PendingFile::commit_together(std::span<const std::unique_ptr<PendingFile>> files) {
  struct Earlier {
    fs::path second_name;
    bool existed = true;
  };
  std::vector<Earlier> earlier;
  for (const auto& file : files) {
    if (::fsync(file->descriptor_) != 0) file->fail(errno);
    earlier.push_back({new_temporary_name(file->path_)});
  }
  std::size_t renamed = 0;
  int error = 0;
  {
    const SignalsDeferred deferred;
    for (; renamed < files.size(); ++renamed) {
      const char* const path = files[renamed]->path_.c_str();
      // Nothing can fail after the last, so it needs no way back.
      if (renamed + 1 < files.size() && ::link(path, earlier[renamed].second_name.c_str()) != 0) {
        earlier[renamed].existed = errno != ENOENT;
      }
      // HDF5 refuses to read a file that is locked.
      ::flock(files[renamed]->descriptor_, LOCK_UN);
      if (::rename(files[renamed]->temporary_.c_str(), path) == 0) continue;
      error = errno;
      break;
    }
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (error != 0 && i < renamed) {
        const char* const path = files[i]->path_.c_str();
        earlier[i].existed ? ::rename(earlier[i].second_name.c_str(), path) : ::unlink(path);
      }
      ::unlink(earlier[i].second_name.c_str());
    }
  }
  if (error != 0) files[renamed]->fail(error);
}

void PendingFile::remove_all_and_end(int signal) {
  while (names_are_changing.test_and_set()) continue;
  for (const PendingFile* file = newest_pending_file; file != nullptr; file = file->older_) {
    ::unlink(file->temporary_.c_str());
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void PendingFile::remove_all_on_signals() {
  struct sigaction removing {};
  removing.sa_handler = remove_all_and_end;
  sigfillset(&removing.sa_mask);
  for (const int signal :
       {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGALRM, SIGPIPE, SIGABRT}) {
    struct sigaction present {};
    ::sigaction(signal, nullptr, &present);
    if (present.sa_handler == SIG_DFL) ::sigaction(signal, &removing, nullptr);
  }
}

std::unique_ptr<PendingFile> pending_file_with(const fs::path& path, std::string_view bytes) {
  auto file = std::make_unique<PendingFile>(path);
  file->write(bytes);
  return file;
}

void start_flushing([[maybe_unused]] const fs::path& temporary) {
#if defined(SYNC_FILE_RANGE_WRITE)
  const int file = ::open(temporary.c_str(), O_WRONLY);
  if (file < 0) return;
  ::sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
  ::close(file);
#endif
}

void remove_abandoned_attempts(const fs::path& output) {
  const fs::path stem = name_beside(output, "");
  std::error_code ignored;
  for (const fs::path& other : fs::directory_iterator(stem.parent_path(), ignored)) {
    const std::string number = other.stem().extension().string();
    if (other.extension() == partial_ending && other.stem().stem() == stem.filename() &&
        number.size() > 1 && number.find_first_not_of("0123456789", 1) == std::string::npos &&
        is_abandoned(other)) {
      fs::remove(other, ignored);
    }
  }
}

}  // namespace dekko::io
