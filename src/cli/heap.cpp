#include "cli/heap.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#if defined(__GLIBC__)
#include <malloc.h>
#endif

namespace dekko::cli {

void start_heap_in_huge_pages() {
#if defined(__GLIBC__) && defined(MADV_HUGEPAGE)
  // The limits to which glibc would raise these by itself.
  constexpr int largest_on_heap = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, largest_on_heap);
  mallopt(M_TRIM_THRESHOLD, 2 * largest_on_heap);
  auto* const begin = static_cast<char*>(sbrk(0));
  // These leave as much free heap as is not trimmed.
  void* volatile const first = std::malloc(largest_on_heap - (1 << 20));
  void* volatile const second = std::malloc(largest_on_heap - (1 << 20));
  std::free(second);
  std::free(first);
  madvise(begin, static_cast<char*>(sbrk(0)) - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace dekko::cli
