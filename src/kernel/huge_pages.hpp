#pragma once

#include <cstddef>
#include <cstdint>

#include "kernel/lanes.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace dekko::core {

/// For a large array of the default memory space that is read at random, before its first use.
/// On a CPU, most of such reads otherwise miss the TLB. Only a hint, whose failure changes nothing.
inline void prefer_huge_pages([[maybe_unused]] void* array, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(array) % huge_page;
  if (on_gpu || bytes < lead + huge_page) return;
  madvise(static_cast<char*>(array) + lead, (bytes - lead) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

}  // namespace dekko::core
