#include "kernel/denormals.hpp"

#include <cfenv>
#include <limits>

#include "kernel/lanes.hpp"

namespace dekko::kernel {
namespace {

bool flushes_denormals() {
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  const volatile float half = smallest_normal / 2;
  return half == 0;
}

/// Sets the default floating-point environment on each thread, or gives it back its own.
void switch_environments([[maybe_unused]] const ExecutionSpace& exec,
                         [[maybe_unused]] bool to_default) {
#if !defined(KOKKOS_ENABLE_CUDA) && !defined(KOKKOS_ENABLE_HIP)
  // A static schedule gives each thread one item.
  const Kokkos::RangePolicy<ExecutionSpace> threads(exec, 0, exec.concurrency());
  Kokkos::parallel_for("dekko::keep_denormals", threads, [to_default](int /*thread*/) {
    thread_local std::fenv_t own;
    if (to_default) std::fegetenv(&own);
    std::fesetenv(to_default ? FE_DFL_ENV : &own);
  });
#endif
}

}  // namespace

KeepDenormals::KeepDenormals(const ExecutionSpace& exec)
    : exec_(exec), flushed_(!on_gpu && flushes_denormals()) {
  if (flushed_) switch_environments(exec_, true);
}

KeepDenormals::~KeepDenormals() {
  if (flushed_) switch_environments(exec_, false);
}

}  // namespace dekko::kernel
