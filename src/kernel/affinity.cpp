#include "kernel/affinity.hpp"

#include <pthread.h>
#include <sched.h>

#if defined(_OPENMP)
#include <omp.h>
#endif

namespace dekko::kernel {
namespace {

/// The CPUs of OpenMP's places, which are none if it does not bind.
cpu_set_t cpus_of_places() {
  cpu_set_t all{};
#if defined(_OPENMP)
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cpus(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &all);
  }
#endif
  return all;
}

}  // namespace

std::vector<int> usable_cpus() {
  cpu_set_t usable = cpus_of_places();
  if (CPU_COUNT(&usable) == 0) sched_getaffinity(0, sizeof(usable), &usable);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &usable)) cpus.push_back(cpu);
  }
  return cpus;
}

void unbind_new_threads() {
  const cpu_set_t all = cpus_of_places();
  pthread_attr_t defaults;
  if (CPU_COUNT(&all) == 0 || pthread_getattr_default_np(&defaults) != 0) return;
  pthread_attr_setaffinity_np(&defaults, sizeof(all), &all);
  pthread_setattr_default_np(&defaults);
  pthread_attr_destroy(&defaults);
}

void unbind_openmp_threads() {
  const cpu_set_t all = cpus_of_places();
  if (CPU_COUNT(&all) == 0) return;
#if defined(_OPENMP)
#pragma omp parallel
#endif
  sched_setaffinity(0, sizeof(all), &all);
}

}  // namespace dekko::kernel
