/// Choosing among a node's GPUs. None of this needs Kokkos to be initialized.
#pragma once

namespace dekko::kernel {

/// How many the process sees; 0 in a build for CPUs.
int visible_gpus();

/// The calling thread's, which CUDA and HIP keep; 0 in a build for CPUs.
int current_gpu();
void make_current(int gpu);

}  // namespace dekko::kernel
