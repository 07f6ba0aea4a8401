// DIALS pickles a tuple with an array of booleans for each panel. An array's state is its rows and
// columns as two integers, and then one string: a short prefix with the count, and '1' for each
// usable pixel or '0'. The scan only steps from opcode to opcode, and notes integers and strings.
#include <algorithm>
#include <fstream>

#include "bragg/files/bragg_geometry.hpp"
#include "core/text.hpp"

namespace dekko::io {
namespace {

class PickleScan {
 public:
  explicit PickleScan(std::string_view bytes) : rest_(bytes) {}

  std::vector<PanelMask> masks() {
    using namespace std::string_view_literals;
    // Marks, tuples, constants, calls and the like, none of which has an argument.
    constexpr auto bare = "()01N]abelRt}u\x81\x85\x86\x87\x88\x89\x93\x94"sv;
    for (char opcode = take(1)[0]; opcode != '.'; opcode = take(1)[0]) {
      const auto is = [opcode](std::string_view some) { return some.find(opcode) != some.npos; };
      if (is("KMJ")) {
        size_ = {size_[1], number(opcode == 'K' ? 1 : opcode == 'M' ? 2 : 4)};
      } else if (is("UC\x8c")) {
        note(take(number(1)));
      } else if (is("TBX")) {
        note(take(number(4)));
      } else if (is("\x8d\x8e")) {
        note(take(number(8)));
      } else if (is("qh\x80")) {
        take(1);
      } else if (is("rj")) {
        take(4);
      } else if (is("\x95")) {
        take(8);
      } else if (is("c")) {
        take(rest_.find('\n'));
        take(1);
        note(take(rest_.find('\n')));
        take(1);
      } else if (!is(bare)) {
        core::refuse("it has the pickle opcode ", +static_cast<unsigned char>(opcode));
      }
    }
    if (masks_.empty()) core::refuse("it holds no array of booleans");
    return std::move(masks_);
  }

 private:
  std::string_view take(std::uint64_t n) {
    if (n > rest_.size()) core::refuse("it ends early");
    const std::string_view taken = rest_.substr(0, n);
    rest_.remove_prefix(n);
    return taken;
  }

  std::uint64_t number(int bytes) {
    std::uint64_t value = 0;
    const std::string_view digits = take(bytes);
    for (int i = bytes; i-- > 0;) value = value << 8 | static_cast<unsigned char>(digits[i]);
    return value;
  }

  void note(std::string_view text) {
    has_booleans_ |= text == "bool";
    const auto [rows, columns] = size_;
    // The prefix starts with its own length, which no name does.
    if (!has_booleans_ || text.empty() || static_cast<unsigned char>(text[0]) > 9) return;
    constexpr std::uint64_t longest_prefix = 18, most = bragg::Detector::max_side;
    const std::uint64_t n = rows * columns;
    if (std::max(rows, columns) > most || text.size() <= n || text.size() > n + longest_prefix ||
        text.find_first_not_of("01", text.size() - n) != text.npos) {
      core::refuse("array ", masks_.size(), " is no image of booleans");
    }
    PanelMask mask{static_cast<int>(columns), static_cast<int>(rows), std::vector<std::uint8_t>(n)};
    std::ranges::transform(text.substr(text.size() - n), mask.is_bad.begin(),
                           [](char usable) { return usable == '0'; });
    masks_.push_back(std::move(mask));
  }

  std::string_view rest_;
  Pair<std::uint64_t> size_{};  ///< The last two integers.
  bool has_booleans_ = false;
  std::vector<PanelMask> masks_;
};

}  // namespace

std::vector<PanelMask> read_dials_mask(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) core::refuse(path.string(), ": the mask cannot be read: ", error.message());
  if (size > 2 * bragg::Detector::max_pixels)
    core::refuse(path.string(), ": is larger than the mask of any frame");
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)))
    core::refuse(path.string(), ": the mask cannot be opened");
  try {
    return PickleScan(bytes).masks();
  } catch (const InputError& cause) {
    core::refuse(path.string(), ": is not a mask of DIALS: ", cause.what());
  }
}

}  // namespace dekko::io
