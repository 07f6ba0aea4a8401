#pragma once

#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <vector>

#include "core/text.hpp"

namespace dekko::run {

class InputChanged : public InputError {
 public:
  using InputError::InputError;
};

/// Tells whether a file has been written or replaced since a run opened it. HDF5 would read zeros
/// beyond the end of one that is cut short.
class InputWatch {
 public:
  explicit InputWatch(const std::vector<std::filesystem::path>& files = {}) {
    for (const std::filesystem::path& file : files) {
      if (std::error_code unknown; is_regular_file(file, unknown))
        files_.emplace_back(file, state_of(file));
    }
  }

  /// These two throw InputChanged. Of many files, the first takes the next few in turn.
  void check_some() { check(std::min<std::size_t>(files_.size(), few)); }
  bool checks_all_each_time() const { return files_.size() <= few; }
  void check_all() { check(files_.size()); }

 private:
  static constexpr std::size_t few = 64;
  using State = std::array<std::int64_t, 4>;

  static State state_of(const std::filesystem::path& file) {
    struct stat status {};
    ::stat(file.c_str(), &status);
    return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec,
            status.st_mtim.tv_nsec};
  }

  void check(std::size_t n) {
    for (; n > 0; --n) {
      const auto& [file, state] = files_[next_++ % files_.size()];
      if (state_of(file) != state)
        throw InputChanged(file.string() + ": has changed during the run");
    }
  }

  std::vector<std::pair<std::filesystem::path, State>> files_;
  std::size_t next_ = 0;
};

}  // namespace dekko::run
