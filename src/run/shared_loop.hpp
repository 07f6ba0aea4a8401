/// The batch loop on several ranks. Each asks the first rank for the number of its next batch, so a
/// slow rank does fewer. A further thread of the first rank answers, and takes the results in the
/// order of the input; a rank holds a finished batch until then, which bounds the memory.
#pragma once

#include "run/batch_loop.hpp"
#include "run/ranks.hpp"

namespace dekko::run {

/// Every rank calls it with the same batches. Only the first rank's `store` is called, for all.
void share_batches(Ranks& ranks, const Job& job, Batches batches, const StoreBatch& store);

}  // namespace dekko::run
