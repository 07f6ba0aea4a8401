/// The 32-bit identifier of a muon hit, bit for bit as ACTS packs it.
#pragma once

#include <cstdint>

#include "dekko/core/device.hpp"

namespace dekko::muon {

// clang-format off
enum class Station {
  bis, bil, bms, bml, bos, bol, bee, eis, eil, ems, eml, eos, eol, ees, eel, undefined
};
// clang-format on

/// The values 1, 6 and 7 are undefined. Only `mdt` has straws; the others have strips.
enum class Technology { mdt = 0, rpc = 2, tgc = 3, stgc = 4, mm = 5 };

struct MuonId {
  Station station = Station::undefined;
  int side = 1;  ///< +1 for A, -1 for C.
  Technology technology = Technology::mdt;
  int sector = 1;  ///< 1 to 64.
  bool measures_eta = false;
  bool measures_phi = false;
  bool has_time = false;
  int layer = 1;    ///< 1 to 16.
  int channel = 1;  ///< 1 to 2048.

  DEKKO_INLINE static MuonId unpack(std::uint32_t bits) {
    const auto field = [bits](int first, int width) {
      return static_cast<int>(bits >> first & ((1U << width) - 1));
    };
    return {static_cast<Station>(field(0, 4)),
            2 * field(4, 1) - 1,
            static_cast<Technology>(field(5, 3)),
            field(8, 6) + 1,
            field(14, 1) != 0,
            field(15, 1) != 0,
            field(16, 1) != 0,
            field(17, 4) + 1,
            field(21, 11) + 1};
  }

  /// A field that does not fit wraps around, and leaves the others alone.
  DEKKO_INLINE std::uint32_t pack_wrapping() const {
    const auto field = [](auto value, std::uint32_t lowest, int first, int width) {
      return ((static_cast<std::uint32_t>(value) - lowest) & ((1U << width) - 1)) << first;
    };
    return field(station, 0, 0, 4) | field(side > 0, 0, 4, 1) | field(technology, 0, 5, 3) |
           field(sector, 1, 8, 6) | field(measures_eta, 0, 14, 1) | field(measures_phi, 0, 15, 1) |
           field(has_time, 0, 16, 1) | field(layer, 1, 17, 4) | field(channel, 1, 21, 11);
  }

  /// On the host. Throws std::out_of_range for a field that does not fit.
  std::uint32_t pack() const;

  DEKKO_INLINE bool is_straw() const { return technology == Technology::mdt; }
  DEKKO_INLINE bool same_station(const MuonId& other) const {
    return station == other.station && side == other.side && sector == other.sector;
  }
};

}  // namespace dekko::muon
