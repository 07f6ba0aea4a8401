/// What reading and writing FITS share.
#pragma once

#include <fitsio.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "formats/text/numbers.hpp"

namespace dekko::io {

inline constexpr std::int64_t fits_block = 2880;

struct CloseFits {
  void operator()(fitsfile* file) const {
    int ignored = 0;
    fits_close_file(file, &ignored);
  }
};
using FitsFile = std::unique_ptr<fitsfile, CloseFits>;

inline std::string fits_cause(int status) {
  std::array<char, FLEN_STATUS> cause{};
  fits_get_errstatus(status, cause.data());
  return cause.data();
}

/// Removes the cards whose keywords match, with the cards that continue their strings.
template <class Matches>
std::size_t erase_cards(std::vector<std::string>& cards, const Matches& matches) {
  std::vector<std::string> kept;
  bool is_erased = false;
  for (const std::string& card : cards) {
    const std::string key(trimmed(std::string_view(card).substr(0, 8)));
    if (key != "CONTINUE") is_erased = matches(key);
    if (!is_erased) kept.push_back(card);
  }
  cards.swap(kept);
  return kept.size() - cards.size();
}

}  // namespace dekko::io
