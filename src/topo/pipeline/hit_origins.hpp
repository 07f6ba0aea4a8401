/// How members name their hits where the table Cells is not the user's own list.
#pragma once

#include "dekko/core/arrays.hpp"

namespace dekko::topo {

// clang-format off
#define DEKKO_HIT_ORIGIN_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, collection, optional, "", "Counts from 0; members get it too") \
  COLUMN(std::int32_t, source_row, optional, "", "The hit's row in its collection; members get it as row") \
  COLUMN(std::uint64_t, source_id, optional, "", "An id that cells may share; members get it as id")
// clang-format on

DEKKO_DECLARE_COLUMNS(HitOrigins, "cells", many_per_event, DEKKO_HIT_ORIGIN_COLUMNS);

/// Gives the cells the ids of their positions, and keeps their own as source_id.
void key_by_position(Arrays& in);
/// Copies the columns of HitOrigins that `in` has to the members, which have their rows.
void copy_origins(const Arrays& in, Arrays& results);

}  // namespace dekko::topo
