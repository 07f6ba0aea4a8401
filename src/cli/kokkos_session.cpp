#include "cli/kokkos_session.hpp"

#include <Kokkos_Core.hpp>
#include <cstring>

#include "core/text.hpp"
#include "kernel/affinity.hpp"
#include "kernel/copy_stream.hpp"
#include "kernel/gpus.hpp"
#include "kernel/hardware.hpp"
#include "kernel/kokkos_compat.hpp"
#include "kernel/lanes.hpp"
#include "run/device.hpp"
#include "run/stopwatch.hpp"

namespace dekko::cli {
namespace {

using run::StageTimes;
using run::Stopwatch;
using run::wait_for_device;
namespace tools = Kokkos::Tools::Experimental;

/// Kokkos's callbacks take no context.
struct Monitor {
  std::int64_t bytes = 0;
  std::int64_t peak_bytes = 0;
  StageTimes* times = nullptr;
  std::vector<std::pair<std::string, Stopwatch>> open_stages;
};
Monitor monitor;

void open_stage(const char* name) {
  if (monitor.times == nullptr) return;
  wait_for_device();
  monitor.open_stages.emplace_back(name, Stopwatch());
}

void close_stage() {
  if (monitor.times == nullptr) return;
  wait_for_device();
  const auto& [name, stopwatch] = monitor.open_stages.back();
  const std::string stage = name.substr(name.rfind(':') + 1);
  StageTimes& all = *monitor.times;
  const auto found = std::ranges::find(all, stage, &StageTimes::value_type::first);
  (found != all.end() ? *found : all.emplace_back(stage, 0)).second += stopwatch.seconds();
  monitor.open_stages.pop_back();
}

/// Unless a tool declines, Kokkos fences the whole device before each region's callback. That would
/// stall the launches, and wait for the copies that run beside them.
void decline_fences(std::uint32_t /*settings*/, tools::ToolSettings* settings) {
  settings->requires_global_fencing = false;
}

void set_settings_callback(tools::requestToolSettingsFunction callback) {
  tools::EventSet callbacks = tools::get_callbacks();
  callbacks.request_tool_settings = callback;
  tools::set_callbacks(callbacks);
}

void start_monitor() {
  // Kokkos has asked for the settings by now. A user's tool has replaced the callback with its own.
  if (tools::get_callbacks().request_tool_settings == decline_fences)
    set_settings_callback(nullptr);
  if (Kokkos::Profiling::profileLibraryLoaded()) return;
  tools::set_push_region_callback(open_stage);
  tools::set_pop_region_callback(close_stage);
  tools::set_allocate_data_callback(
      [](Kokkos::Tools::SpaceHandle, const char*, const void*, std::uint64_t size) {
        monitor.bytes += static_cast<std::int64_t>(size);
        monitor.peak_bytes = std::max(monitor.peak_bytes, monitor.bytes);
      });
  tools::set_deallocate_data_callback(
      [](Kokkos::Tools::SpaceHandle, const char*, const void*, std::uint64_t size) {
        monitor.bytes -= static_cast<std::int64_t>(size);
      });
}

}  // namespace

std::vector<std::string> kokkos_arguments(const std::vector<std::string>& flags,
                                          const std::optional<run::NodeShare>& share, int gpus) {
  std::vector<std::string> words{"dekko", "--kokkos-disable-warnings"};
  for (const std::string& flag : flags) {
    const bool is_threads = flag.starts_with("--kokkos-num-threads=");
    words.push_back(is_threads ? kernel::thread_count_flag + flag.substr(flag.find('=')) : flag);
  }
  if (!share) return words;
  // Any of these flags or variables.
  const auto is_given = [&](std::initializer_list<const char*> names) {
    return std::any_of(names.begin(), names.end(), [&](const char* name) {
      return std::getenv(name) != nullptr ||
             std::any_of(words.begin(), words.end(),
                         [&](const std::string& word) { return word.starts_with(name); });
    });
  };
  if (!is_given({kernel::thread_count_flag, "OMP_NUM_THREADS", "KOKKOS_NUM_THREADS"})) {
    words.push_back(core::concat(kernel::thread_count_flag, "=", share->cpus));
  }
  // Kokkos knows the local rank under some launchers only. Its number counts within this list.
  if (const char* const listed = std::getenv("KOKKOS_VISIBLE_DEVICES")) {
    gpus = std::min(gpus, 1 + static_cast<int>(std::count(listed, listed + strlen(listed), ',')));
  }
  if (gpus > 0 && !is_given({"--kokkos-device-id", "--kokkos-map-device-id-by", "KOKKOS_DEVICE_ID",
                             "KOKKOS_MAP_DEVICE_ID_BY"})) {
    words.push_back(core::concat("--kokkos-device-id=", share->local_rank % gpus));
  }
  return words;
}

KokkosSession::KokkosSession(const std::vector<std::string>& flags,
                             const std::optional<run::NodeShare>& share) {
  if (share) run::limit_host_threads(share->cpus);
  // Flags are judged first, and may ask for Kokkos's help.
  const bool defers = run::has_gpu() && flags.empty();
  gpus_ = std::async(defers ? std::launch::async : std::launch::deferred, [defers] {
    const int gpus = kernel::visible_gpus();
    // Among several, the choice is Kokkos's.
    if (defers && gpus == 1) kernel::create_context(0);
    return gpus;
  });
  if (defers) {
    run::defer_start([this, share] { initialize({}, share); });
  } else {
    initialize(flags, share);
  }
}

void KokkosSession::initialize(const std::vector<std::string>& flags,
                               const std::optional<run::NodeShare>& share) {
  const int gpus = gpus_.get();
  if (run::has_gpu() && gpus == 0 && flags.empty()) {
    throw std::runtime_error("this build of dekko needs a GPU, and the driver shows none");
  }
  std::vector<std::string> words = kokkos_arguments(flags, share, gpus);
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(),
                 [](std::string& word) { return word.data(); });
  int count = static_cast<int>(words.size());
  set_settings_callback(decline_fences);
  Kokkos::initialize(count, pointers.data());
  if (count > 1) {
    Kokkos::finalize();
    core::refuse("unknown option ", core::quote(pointers[1]), "; see --kokkos-help");
  }
  try {
    kernel::check_wave_width(ExecutionSpace());
  } catch (...) {
    Kokkos::finalize();
    throw;
  }
  is_initialized_ = true;
  if (share && share->contested) kernel::unbind_openmp_threads();
  start_monitor();
}

KokkosSession::~KokkosSession() {
  run::defer_start({});
  if (is_initialized_) Kokkos::finalize();
}

StageTimer::StageTimer(StageTimes& times) { monitor.times = &times; }
StageTimer::~StageTimer() { monitor.times = nullptr; }

std::int64_t peak_view_bytes() { return monitor.peak_bytes; }

}  // namespace dekko::cli
