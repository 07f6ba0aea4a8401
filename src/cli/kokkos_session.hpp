/// The program's dealings with Kokkos, behind an interface that needs none of its headers.
#pragma once

#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "run/network.hpp"
#include "run/words.hpp"

namespace dekko::cli {

/// The user's flags for Kokkos, checked, and those that give a rank its threads and one of `gpus`,
/// unless the user has chosen. Throws InputError for a bad number.
std::vector<std::string> kokkos_arguments(const std::vector<std::string>& flags,
                                          const std::optional<run::NodeShare>& share, int gpus);

/// Keeps Kokkos initialized. A GPU starts in the background, and Kokkos when the run first needs
/// it.
class KokkosSession {
 public:
  /// `share` is for one of several ranks. Throws InputError for a flag that Kokkos does not know.
  KokkosSession(const std::vector<std::string>& flags, const std::optional<run::NodeShare>& share);
  ~KokkosSession();
  KokkosSession(const KokkosSession&) = delete;
  KokkosSession& operator=(const KokkosSession&) = delete;

 private:
  void initialize(const std::vector<std::string>& flags,
                  const std::optional<run::NodeShare>& share);

  std::future<int> gpus_;
  bool is_initialized_ = false;
};

/// While it lives, adds the time of each of the library's stages to `times`. That takes a fence
/// for each stage. Does nothing if the user has loaded a Kokkos tool.
class StageTimer {
 public:
  explicit StageTimer(run::StageTimes& times);
  ~StageTimer();
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
};

/// The most bytes that Views have held at once, in any memory space. Unless a tool is loaded.
std::int64_t peak_view_bytes();

}  // namespace dekko::cli
