/// Copies between the host and a GPU that run beside its kernels. They go past Kokkos, whose tools
/// expect all calls from one thread. In a build for CPUs they are plain copies.
#pragma once

#include <cstddef>
#include <memory>

namespace dekko::kernel {

/// Any thread may use it. Throws std::runtime_error if the GPU fails.
class CopyStream {
 public:
  /// On the calling thread's GPU.
  CopyStream();
  /// Waits for the copies.
  ~CopyStream();
  CopyStream(const CopyStream&) = delete;
  CopyStream& operator=(const CopyStream&) = delete;

  /// Null if the GPU has no room.
  std::shared_ptr<void> allocate(std::size_t bytes) const;
  /// Pins host memory while the result lives, so that a copy is several times faster and does not
  /// make the host wait. Only a hint, whose failure changes no result.
  std::shared_ptr<void> page_lock(void* memory, std::size_t bytes) const;

  /// Does not wait for any kernel.
  void queue(void* to, const void* from, std::size_t bytes) const;
  /// False if a copy has failed.
  bool wait() const;

 private:
  [[maybe_unused]] int gpu_;
  [[maybe_unused]] void* stream_ = nullptr;
};

/// Has the driver prepare a GPU for this process, which takes most of Kokkos's start.
void create_context(int gpu);

}  // namespace dekko::kernel
