// How the driver takes memory. Each batch has columns of its own, and a page fault for each 4 KiB
// of them would cost more than reading them. Linked into the program only, never into the
// libraries.

#include <cstdlib>

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <new>

// NOLINTBEGIN(cppcoreguidelines-no-malloc)
namespace {

constexpr std::size_t large_block = std::size_t{256} << 10;
constexpr std::size_t huge_page = std::size_t{2} << 20;

// Left to itself, glibc raises this threshold, and the holes between batches then add up.
[[maybe_unused]] const int large_blocks_are_mapped = mallopt(M_MMAP_THRESHOLD, large_block);

/// Large blocks that were given back. A new block displaces as many bytes of them, so they never
/// raise the peak of all blocks.
class SpareBlocks {
 public:
  /// Null if none fits.
  void* take(std::size_t size) {
    const std::lock_guard lock(mutex_);
    for (std::size_t i = count_; i-- > 0;) {
      if (blocks_[i].size >= size && blocks_[i].size - size <= size / 8) return remove(i).memory;
    }
    for (std::size_t freed = 0; freed < size && count_ > 0;) freed += free_oldest();
    return nullptr;
  }

  void keep(void* memory, std::size_t size) {
    const std::lock_guard lock(mutex_);
    if (count_ == blocks_.size()) free_oldest();
    blocks_[count_++] = {memory, size};
  }

 private:
  struct Block {
    void* memory;
    std::size_t size;
  };

  Block remove(std::size_t i) {
    const Block block = blocks_[i];
    std::copy(blocks_.begin() + i + 1, blocks_.begin() + count_, blocks_.begin() + i);
    --count_;
    return block;
  }
  std::size_t free_oldest() {
    const Block block = remove(0);
    std::free(block.memory);
    return block.size;
  }

  std::mutex mutex_;
  std::array<Block, 256> blocks_{};
  std::size_t count_ = 0;
};

constinit SpareBlocks spare;

void* new_large(std::size_t size) {
  if (void* const block = spare.take(size)) return block;
  // With room for the next batch's, which may be a little longer.
  const std::size_t ample = std::max(size, size + size / 32);
  if (size < huge_page) return std::malloc(ample);
  void* block = nullptr;
  if (posix_memalign(&block, huge_page, ample) == 0) madvise(block, ample, MADV_HUGEPAGE);
  return block;
}

}  // namespace

void* operator new(std::size_t size) {
  void* const block = size < large_block ? std::malloc(size > 0 ? size : 1) : new_large(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void operator delete(void* block) noexcept { std::free(block); }

void operator delete(void* block, std::size_t size) noexcept {
  if (size < large_block || block == nullptr) return std::free(block);
  spare.keep(block, std::min(malloc_usable_size(block), size + size / 8));
}
// NOLINTEND(cppcoreguidelines-no-malloc)

#endif
