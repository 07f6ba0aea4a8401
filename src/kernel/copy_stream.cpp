#include "kernel/copy_stream.hpp"

#include <Kokkos_Core.hpp>
#include <cstring>
#include <stdexcept>
#include <string>

#include "kernel/gpus.hpp"

#if defined(KOKKOS_ENABLE_CUDA)
#define DEKKO_GPU(name) cuda##name
#elif defined(KOKKOS_ENABLE_HIP)
#define DEKKO_GPU(name) hip##name
#endif

namespace dekko::kernel {

#if defined(DEKKO_GPU)

namespace {

using GpuStream = DEKKO_GPU(Stream_t);

bool succeeds(DEKKO_GPU(Error_t) status) {
  if (status == DEKKO_GPU(Success)) return true;
  static_cast<void>(DEKKO_GPU(GetLastError)());  // Or Kokkos would take it for its own.
  return false;
}

void require_success(DEKKO_GPU(Error_t) status) {
  if (succeeds(status)) return;
  throw std::runtime_error(std::string("the GPU has failed: ") + DEKKO_GPU(GetErrorString)(status));
}

}  // namespace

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
