#include "core/staging_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <new>

namespace dekko {
namespace core {
namespace {

constexpr std::size_t least_block_bytes = std::size_t{256} << 10;
constexpr std::size_t huge_page = std::size_t{2} << 20;

/// Has pages of its own, since pinning goes by pages.
struct MappedBlock : StagingBlock {
  explicit MappedBlock(std::size_t bytes)
      : StagingBlock{nullptr, bytes},
        mapping(mmap(nullptr, bytes + 2 * huge_page, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    memory =
        static_cast<std::byte*>(mapping) + -reinterpret_cast<std::uintptr_t>(mapping) % huge_page;
#if defined(MADV_HUGEPAGE)
    // Half a huge page is cleared sooner than its small ones are faulted in.
    madvise(memory, (bytes + huge_page / 2) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  }
  ~MappedBlock() {
    page_lock.reset();
    munmap(mapping, capacity + 2 * huge_page);
  }
  MappedBlock(const MappedBlock&) = delete;
  MappedBlock& operator=(const MappedBlock&) = delete;

  void* mapping;
};

using Blocks = std::list<MappedBlock>;

/// Blocks are unmapped outside the lock, as unpinning one may wait for the GPU.
class StagingPool {
 public:
  Blocks::iterator take(std::size_t bytes) {
    Blocks dropped;
    const std::lock_guard lock(mutex_);
    auto best = spare_.end();
    for (auto block = spare_.begin(); block != spare_.end(); ++block) {
      const bool fits = block->capacity >= bytes && block->capacity / 2 <= bytes;
      if (fits && (best == spare_.end() || block->capacity < best->capacity)) best = block;
    }
    if (best != spare_.end()) {
      ++best->uses;
      spare_bytes_ -= best->capacity;
      held_.splice(held_.begin(), spare_, best);
    } else {
      // With room for the next batch's, which may be a little longer.
      held_.emplace_front(users_ > 0 ? bytes + bytes / 16 : bytes);
    }
    held_bytes_ += held_.front().capacity;
    most_held_bytes_ = std::max(most_held_bytes_, held_bytes_);
    // Reading and writing do not always have their most blocks at the same moment.
    while (held_bytes_ + spare_bytes_ > most_held_bytes_ + most_held_bytes_ / 4) {
      spare_bytes_ -= spare_.front().capacity;
      dropped.splice(dropped.end(), spare_, spare_.begin());
    }
    return held_.begin();
  }

  void give_back(Blocks::iterator block) {
    Blocks dropped;
    const std::lock_guard lock(mutex_);
    held_bytes_ -= block->capacity;
    if (users_ > 0) spare_bytes_ += block->capacity;
    Blocks& to = users_ > 0 ? spare_ : dropped;
    to.splice(to.end(), held_, block);
  }

  /// Returns how many there are then.
  int add_users(int n) {
    const std::lock_guard lock(mutex_);
    return users_ += n;
  }

  void free_spare() {
    Blocks dropped;
    const std::lock_guard lock(mutex_);
    dropped.swap(spare_);
    spare_bytes_ = 0;
    most_held_bytes_ = held_bytes_;
  }

 private:
  std::mutex mutex_;
  Blocks held_, spare_;  ///< The spare one that has waited longest comes first.
  std::size_t held_bytes_ = 0, spare_bytes_ = 0, most_held_bytes_ = 0;
  int users_ = 0;
};

/// Is never destroyed, as a user's results may outlive all static objects.
StagingPool& staging_pool() {
  static auto* const pool = new StagingPool;
  return *pool;
}

struct GiveBack {
  Blocks::iterator block;
  void operator()(std::byte* /*memory*/) const { staging_pool().give_back(block); }
};

}  // namespace

StagingBlock* staging_block_of(const std::shared_ptr<const void>& owner) {
  const GiveBack* const deleter = std::get_deleter<GiveBack>(owner);
  return deleter != nullptr ? &*deleter->block : nullptr;
}

StagingReuse::StagingReuse() { staging_pool().add_users(1); }

StagingReuse::~StagingReuse() {
  if (staging_pool().add_users(-1) == 0) free_spare_staging();
}

void free_spare_staging() { staging_pool().free_spare(); }

}  // namespace core

std::shared_ptr<std::byte> staging_memory(std::size_t bytes) {
  if (bytes < core::least_block_bytes) {
    return {static_cast<std::byte*>(::operator new(bytes)),
            [](std::byte* memory) { ::operator delete(memory); }};
  }
  if (bytes > std::size_t{1} << 62) throw std::bad_alloc();
  const auto block = core::staging_pool().take(bytes);
  return {block->memory, core::GiveBack{block}};
}

}  // namespace dekko
