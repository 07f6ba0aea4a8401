#include "runtime.hpp"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "core/text.hpp"
#include "kernel/gpus.hpp"
#include "kernel/hardware.hpp"
#include "run/device.hpp"

namespace dekko::python {
namespace {

/// Kokkos's OpenMP backend serves only the thread that started it.
class KokkosThread {
 public:
  void run(const std::function<void()>& work, const std::function<void()>& waiting) {
    std::packaged_task<void()> task(work);
    std::future<void> done = task.get_future();
    {
      const std::lock_guard lock(mutex_);
      next_ = std::move(task);
    }
    waiting_.notify_one();
    while (waiting && done.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      waiting();
    }
    done.get();
  }

  [[noreturn]] void serve() {
    while (true) {
      std::unique_lock lock(mutex_);
      waiting_.wait(lock, [this] { return next_.valid(); });
      std::packaged_task<void()> task = std::move(next_);
      lock.unlock();
      task();
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable waiting_;
  std::packaged_task<void()> next_;
};

/// Leaves the caller's own choice of GPU, which torch and CuPy follow, as it was.
class OnGpu {
 public:
  explicit OnGpu(int gpu) : gpu_(gpu) {
    if (callers_ != gpu_) kernel::make_current(gpu_);
  }
  ~OnGpu() {
    if (callers_ != gpu_) kernel::make_current(callers_);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  int gpu_;
  int callers_ = kernel::current_gpu();
};

struct Runtime {
  /// A GPU takes any thread, and its calls are too short for a change of threads.
  void run(const std::function<void()>& work, const std::function<void()>& waiting = {}) {
    run::has_gpu() ? work() : thread.run(work, waiting);
  }

  std::mutex turn;
  KokkosThread thread;
  std::atomic<pid_t> process = 0;  ///< That started Kokkos.
  std::atomic<bool> stopped = false;
  bool owns_kokkos = false;
  std::optional<int> gpu;  ///< Chosen by the user, until Kokkos has started.
};

/// Never destroyed, as its thread and Python's may outlive static objects.
Runtime& runtime() {
  static auto* const instance = new Runtime;
  return *instance;
}

bool is_forked(const Runtime& r) { return r.process != 0 && r.process != getpid(); }

void start_kokkos(Runtime& r) {
  r.owns_kokkos = !Kokkos::is_initialized();
  if (r.owns_kokkos) {
    // A thread that has made no choice is on GPU 0, and then Kokkos's variables choose.
    if (!r.gpu && kernel::current_gpu() != 0) r.gpu = kernel::current_gpu();
    std::string program = "dekko", quiet = "--kokkos-disable-warnings";
    std::string device = core::concat("--kokkos-device-id=", r.gpu.value_or(0));
    std::array<char*, 4> words{program.data(), quiet.data(), r.gpu ? device.data() : nullptr};
    int count = r.gpu ? 3 : 2;
    Kokkos::initialize(count, words.data());
  }
  r.gpu = kernel::dlpack_place(ExecutionSpace()).device_id;
}

}  // namespace

void select_gpu(int gpu) {
  Runtime& r = runtime();
  const int gpus = kernel::visible_gpus();
  if (gpu < 0 || gpu >= gpus) {
    core::refuse(
        "there is no GPU ", gpu, ": ",
        run::has_gpu() ? core::concat("this process sees ", gpus) : "dekko was built for CPUs");
  }
  const std::lock_guard lock(r.turn);
  if (r.process != 0 && r.gpu != gpu) {
    core::refuse("dekko already runs on GPU ", *r.gpu, "; select a GPU before the first call");
  }
  r.gpu = gpu;
  kernel::make_current(gpu);
}

void with_kokkos(const std::function<void()>& work, const std::function<void()>& waiting) {
  thread_local bool is_inside = false;
  if (is_inside) throw std::runtime_error("a signal handler cannot call dekko while dekko runs");
  is_inside = true;
  const std::unique_ptr<bool, void (*)(bool*)> leave(&is_inside, [](bool* flag) { *flag = false; });
  Runtime& r = runtime();
  if (is_forked(r)) {
    throw std::runtime_error(
        "dekko has run before this process was forked; start processes with 'spawn'");
  }
  const std::lock_guard lock(r.turn);
  if (r.stopped) throw std::runtime_error("the interpreter is exiting");
  if (r.process == 0) {
    r.process = getpid();
    if (!run::has_gpu()) std::thread([&r] { r.thread.serve(); }).detach();
    r.run([&] { start_kokkos(r); });
  }
  const OnGpu on_gpu(*r.gpu);
  r.run(work, waiting);
}

void stop_kokkos() {
  Runtime& r = runtime();
  if (is_forked(r)) return;
  const std::lock_guard lock(r.turn);
  r.stopped = true;
  if (r.owns_kokkos) r.run([] { Kokkos::finalize(); });
}

bool kokkos_has_stopped() { return runtime().stopped || is_forked(runtime()); }

Device describe_device() {
  const run::BackendInfo info = run::backend_info();
  const kernel::DlpackPlace place = kernel::dlpack_place(ExecutionSpace());
  return {info.name, info.device, info.threads, place.device_type, place.device_id, place.stream};
}

}  // namespace dekko::python
