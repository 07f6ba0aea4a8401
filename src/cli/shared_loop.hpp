/// The batch loop on several ranks. Each asks the first rank for the number of its next batch, so a
/// slow rank does fewer. A further thread of the first rank answers, and takes the results in the
/// order of the input; a rank holds a finished batch until then, which bounds the memory.
#pragma once

#include "cli/batch_loop.hpp"
#include "cli/ranks.hpp"

namespace dekko::cli {

/// Every rank calls it with the same plan. Only the first rank's `store` is called, for all
/// batches.
LoopTimes share_batches(Ranks& ranks, Job& job, BatchPlan plan, const std::string& input_name,
                        const StoreBatch& store);

}  // namespace dekko::cli
