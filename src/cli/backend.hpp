/// The driver's dealings with Kokkos, behind an interface that needs none of its headers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/network.hpp"
#include "cli/stage_times.hpp"

namespace dekko::cli {

/// The user's flags for Kokkos, checked, and those that give a rank its threads and one of `gpus`,
/// unless the user has chosen. Throws InputError for a bad number.
std::vector<std::string> kokkos_arguments(const std::vector<std::string>& flags,
                                          const std::optional<NodeShare>& share, int gpus);

/// Keeps Kokkos initialized.
class KokkosSession {
 public:
  /// `share` is for one of several ranks. Throws InputError for a flag that Kokkos does not know.
  KokkosSession(const std::vector<std::string>& flags, const std::optional<NodeShare>& share);
  ~KokkosSession();
  KokkosSession(const KokkosSession&) = delete;
  KokkosSession& operator=(const KokkosSession&) = delete;
};

struct BackendInfo {
  std::string name;
  std::string device;  ///< The GPU or the processor.
  bool is_gpu;
  int threads;
  int lanes;
  std::string kokkos_version;
};

BackendInfo backend_info();

/// How many threads may read or decode beside the kernels.
int host_threads();

void wait_for_device();

/// While it lives, adds the time of each of the library's stages to `times`. That takes a fence
/// for each stage. Does nothing if the user has loaded a Kokkos tool.
class StageTimer {
 public:
  explicit StageTimer(StageTimes& times);
  ~StageTimer();
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
};

/// The most bytes that Views have held at once, in any memory space. Unless a tool is loaded.
std::int64_t peak_view_bytes();

}  // namespace dekko::cli
