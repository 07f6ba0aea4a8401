/// Kokkos's life inside an interpreter, behind an interface that needs none of its headers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace dekko::python {

/// Throws InputError if there is no such GPU, or if Kokkos has started on another.
void select_gpu(int gpu);

/// Runs one piece of work at a time, from any thread, and starts Kokkos for the first. If the
/// work runs on another thread, this one calls `waiting` now and then.
void with_kokkos(const std::function<void()>& work, const std::function<void()>& waiting = {});

/// Finalizes Kokkos. What is still alive then is never freed.
void stop_kokkos();
bool kokkos_has_stopped();

/// Takes over an object that holds Views, and may outlive Kokkos.
template <class T>
std::shared_ptr<T> kokkos_owned(std::unique_ptr<T> object) {
  return {object.release(), [](T* owned) {
            if (!kokkos_has_stopped()) delete owned;
          }};
}

struct Device {
  std::string backend, name;
  int threads;
  /// In the numbers of the DLPack standard.
  int type, id;
  std::intptr_t stream;
};

/// Needs `with_kokkos`.
Device describe_device();

}  // namespace dekko::python
