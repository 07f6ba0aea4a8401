#include "kernel/copy_stream.hpp"

#include <cstring>

#include "kernel/gpu_runtime.hpp"
#include "kernel/gpus.hpp"

namespace dekko::kernel {

#if defined(DEKKO_GPU)

using GpuStream = DEKKO_GPU(Stream_t);

CopyStream::CopyStream() : gpu_(current_gpu()) {
  GpuStream stream = nullptr;
  require_success(DEKKO_GPU(StreamCreateWithFlags)(&stream, DEKKO_GPU(StreamNonBlocking)));
  stream_ = stream;
}

CopyStream::~CopyStream() {
  wait();
  succeeds(DEKKO_GPU(StreamDestroy)(static_cast<GpuStream>(stream_)));
}

// Whichever thread frees or unpins must not start the first GPU for that.
std::shared_ptr<void> CopyStream::allocate(std::size_t bytes) const {
  make_current(gpu_);
  void* memory = nullptr;
  if (!succeeds(DEKKO_GPU(Malloc)(&memory, bytes))) return {};
  return {memory, [gpu = gpu_](void* held) {
            make_current(gpu);
            succeeds(DEKKO_GPU(Free)(held));
          }};
}

std::shared_ptr<void> CopyStream::page_lock(void* memory, std::size_t bytes) const {
  make_current(gpu_);
  if (!succeeds(DEKKO_GPU(HostRegister)(memory, bytes, DEKKO_GPU(HostRegisterDefault)))) return {};
  return {memory, [gpu = gpu_](void* locked) {
            make_current(gpu);
            succeeds(DEKKO_GPU(HostUnregister)(locked));
          }};
}

void CopyStream::queue(void* to, const void* from, std::size_t bytes) const {
  make_current(gpu_);
  require_success(DEKKO_GPU(MemcpyAsync)(to, from, bytes, DEKKO_GPU(MemcpyDefault),
                                         static_cast<GpuStream>(stream_)));
}

bool CopyStream::wait() const {
  make_current(gpu_);
  return succeeds(DEKKO_GPU(StreamSynchronize)(static_cast<GpuStream>(stream_)));
}

void create_context(int gpu) {
  make_current(gpu);
  succeeds(DEKKO_GPU(Free)(nullptr));
}

#else

// NOLINTBEGIN(readability-convert-member-functions-to-static)
CopyStream::CopyStream() : gpu_(current_gpu()) {}
CopyStream::~CopyStream() { wait(); }

std::shared_ptr<void> CopyStream::allocate(std::size_t bytes) const {
  return {::operator new(bytes), [](void* held) { ::operator delete(held); }};
}

std::shared_ptr<void> CopyStream::page_lock(void* /*memory*/, std::size_t /*bytes*/) const {
  return {};
}

void CopyStream::queue(void* to, const void* from, std::size_t bytes) const {
  std::memcpy(to, from, bytes);
}

bool CopyStream::wait() const { return true; }
// NOLINTEND(readability-convert-member-functions-to-static)

void create_context(int /*gpu*/) {}

#endif

}  // namespace dekko::kernel
