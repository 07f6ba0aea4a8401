/// The large blocks behind `staging_memory`.
#pragma once

#include <cstddef>
#include <memory>

#include "dekko/core/staged.hpp"

namespace dekko::core {

struct StagingBlock {
  std::byte* memory;
  std::size_t capacity;
  int uses = 1;
  std::shared_ptr<void> page_lock = {};  ///< Is released before the memory.
};

/// The block that `owner` holds, or null if that is other memory, or too little for a block.
StagingBlock* staging_block_of(const std::shared_ptr<const void>& owner);

/// While any of these lives, a block that nobody holds waits for the next batch.
class StagingReuse {
 public:
  StagingReuse();
  ~StagingReuse();
  StagingReuse(const StagingReuse&) = delete;
  StagingReuse& operator=(const StagingReuse&) = delete;
};

/// For when the next batches will be of another size.
void free_spare_staging();

}  // namespace dekko::core
