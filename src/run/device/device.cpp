#include "run/device.hpp"

#include "kernel/affinity.hpp"
#include "kernel/hardware.hpp"
#include "kernel/kokkos_compat.hpp"
#include "kernel/lanes.hpp"
#include "run/staging.hpp"
#include "run/transfers.hpp"

namespace dekko::run {
namespace {

int cpus_of_rank = 0;  ///< 0 for a process on its own.
std::function<void()> deferred_start;

template <class Byte>
View<Byte> device_bytes(const void* data, std::int64_t size) {
  return View<Byte>(static_cast<Byte*>(const_cast<void*>(data)), size);
}

}  // namespace

void defer_start(std::function<void()> start) { deferred_start = std::move(start); }

void start_device() {
  if (deferred_start) std::exchange(deferred_start, {})();
}

BackendInfo backend_info() {
  start_device();
  const ExecutionSpace exec;
  const int version = kernel::kokkos_version;
  return {ExecutionSpace::name(),
          kernel::device_name(exec),
          has_gpu(),
          exec.concurrency(),
          kernel::wave_width,
          core::concat(version / 10000, ".", version / 100 % 100, ".", version % 100)};
}

bool has_gpu() { return kernel::on_gpu; }

int host_threads() {
  if (!has_gpu()) return ExecutionSpace().concurrency();
  // The memory bus limits a GPU's helpers before their number does.
  constexpr int enough = 16;
  const auto usable = static_cast<int>(kernel::usable_cpus().size());
  return std::clamp(cpus_of_rank > 0 ? cpus_of_rank : usable, 1, enough);
}

void limit_host_threads(int cpus) { cpus_of_rank = cpus; }

void wait_for_device() {
  start_device();
  ExecutionSpace().fence();
}

Arrays on_host(Arrays arrays) {
  if (std::none_of(arrays.begin(), arrays.end(), [](const Array& a) { return a.on_gpu; })) {
    return arrays;
  }
  const ExecutionSpace exec;
  const Arrays originals = arrays;  // Keeps them until the copies are done.
  for (Array& array : arrays) {
    if (!std::exchange(array.on_gpu, false)) continue;
    const auto from = device_bytes<const std::byte>(array.data, array.bytes());
    std::byte* const to = allocate(array);
    if (array.bytes() == 0) continue;
    Kokkos::deep_copy(exec, detail::HostSpan<std::byte>(to, array.bytes()), from);
  }
  exec.fence();
  return arrays;
}

const ExecutionSpace& Staging::exec() {
  start_device();
  return exec_ ? *exec_ : exec_.emplace();
}

const void* Staging::resident(const Array& array) {
  if (array.on_gpu == has_gpu()) return array.data;
  if (const GpuCopy* const ahead = array.gpu_copy.get()) {
    *ahead->is_wanted = true;
    if (ahead->memory && ahead->source == array.data && ahead->bytes == array.bytes()) {
      return ahead->memory.get();
    }
  }
  return copy(array).data;
}

Array Staging::copy(const Array& array) {
  const ExecutionSpace& exec = this->exec();
  Slot& slot = slots_[array.name];
  const bool is_there = array.owner && slot.source.lock() == array.owner &&
                        slot.bytes == array.bytes() && slot.first == array.data;
  const View<std::byte> to = detail::front_of(exec, slot.storage, array.bytes(), "dekko::staging");
  if (!is_there && array.bytes() > 0) {
    const auto* const from = static_cast<const std::byte*>(array.data);
    if (array.on_gpu) {
      Kokkos::deep_copy(exec, to, device_bytes<const std::byte>(from, array.bytes()));
    } else {
      Kokkos::deep_copy(exec, to, detail::HostSpan<const std::byte>(from, array.bytes()));
    }
  }
  slot = {slot.storage, array.owner, array.data, array.bytes()};
  Array copy = array;
  copy.data = to.data();
  copy.on_gpu = has_gpu();
  return copy;
}

}  // namespace dekko::run
