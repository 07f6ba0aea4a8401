#pragma once

#include "dekko/topo/clusterer.hpp"
#include "topo/kernels/batch.hpp"

namespace dekko::topo {

void write_member_hits(const ExecutionSpace& exec, const DetectorView& detector,
                       const BatchView& batch, const Table<Members>& members,
                       Table<MemberHits>& out);

}  // namespace dekko::topo
