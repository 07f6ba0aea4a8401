// XPARM.XDS: a title, then numbers in a fixed order.
#include <algorithm>

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/files/space_groups.hpp"
#include "bragg/geometry.hpp"
#include "core/text.hpp"
#include "formats/text/line_reader.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

/// Those of the crystal and the detector, and then those of its one segment.
constexpr std::size_t main_numbers = 43, all_numbers = main_numbers + 14;

std::vector<double> xparm_numbers(const std::filesystem::path& path) {
  LineReader lines(path);
  std::vector<double> numbers;
  constexpr int most_lines = 10'000;
  while (const std::optional<std::string_view> next = lines.next()) {
    if (lines.line_number() > most_lines)
      core::refuse(lines.path(), ": has more than ", most_lines, " lines");
    std::string line(next->substr(0, next->find_first_of("!#")));
    // Before a space, or beside decimal points, commas can only separate.
    for (std::size_t at = 0; (at = line.find(", ", at)) != line.npos;) line[at] = ' ';
    const char* const separators =
        line.find('.') != line.npos || line.find(' ') == line.npos ? " \t;,\"" : " \t;\"";
    const std::size_t before = numbers.size();
    for (std::size_t at = 0; (at = line.find_first_not_of(separators, at)) != line.npos;) {
      std::string word = line.substr(at, line.find_first_of(separators, at) - at);
      at += word.size();
      std::string spelled = core::lower_case(word);
      std::replace(spelled.begin(), spelled.end(), 'd', 'e');  // Fortran's exponent.
      const std::optional<double> value = parse_real(spelled);
      if (value && std::isfinite(*value)) {
        numbers.push_back(*value);
      } else if (numbers.empty() ||
                 (before == 0 && line.find(',') == line.npos && numbers.size() < 3)) {
        numbers.clear();  // A title.
        break;
      } else {
        core::refuse(lines.path(), ": line ", lines.line_number(), ": ", core::quote(word),
                     " is not a number",
                     word.find(',') != word.npos ? "; use a decimal point" : "");
      }
    }
    if (numbers.size() > all_numbers) break;
  }
  return numbers;
}

class Xparm {
 public:
  explicit Xparm(std::vector<double> numbers) : numbers_(std::move(numbers)) {}

  bragg::Experiment experiment(int frames) {
    if (numbers_.size() < main_numbers) {
      core::refuse("has ", numbers_.size(),
                   " numbers, but the XPARM.XDS of XDS since 2013 has at least ", main_numbers);
    }
    bragg::Experiment e;
    bragg::Scan& scan = e.scan.emplace();
    const int start_frame = integer("the starting frame");
    scan.start = number();
    scan.oscillation = number();
    scan.start += (1 - start_frame) * scan.oscillation;
    scan.axis = vector();
    scan.frames = frames;
    e.beam.wavelength = number();
    e.beam.direction = vector();
    const int group = integer("the space group");
    read_ += 6;  // The cell's constants, which its vectors imply.
    for (double& part : e.crystal.cell) part = number();
    set_space_group(e.crystal, group);
    read_panel(e.panel);
    return e;
  }

 private:
  double number() { return numbers_.at(read_++); }
  bragg::Vector vector() { return {number(), number(), number()}; }
  int integer(const char* name) {
    const double value = number();
    if (!(std::abs(value) <= 1e9) || value != std::floor(value))
      core::refuse(name, " must be an integer, got ", value);
    return static_cast<int>(value);
  }

  void read_panel(bragg::Panel& panel) {
    if (const int segments = integer("the number of segments"); segments != 1) {
      core::refuse("has ", segments, " detector segments; several panels are not supported");
    }
    panel.columns = integer("NX");
    panel.rows = integer("NY");
    panel.pixel_size = {number(), number()};
    const auto [x, y, distance] = vector();
    panel.fast_axis = vector();
    panel.slow_axis = vector();
    const auto unit = [](const bragg::Vector& v) {
      return bragg::Vector3(bragg::as_eigen(v).normalized());
    };
    panel.origin = bragg::plain_vector(distance * unit(vector()) -
                                       (x - 0.5) * panel.pixel_size[0] * unit(panel.fast_axis) -
                                       (y - 0.5) * panel.pixel_size[1] * unit(panel.slow_axis));
    const std::vector<double> in_place{0, 0, 0, 1, 0, 0, 0, 1, 0};
    if (numbers_.size() != main_numbers &&
        (numbers_.size() != all_numbers ||
         !std::equal(in_place.rbegin(), in_place.rend(), numbers_.rbegin()))) {
      core::refuse(
          "its last two lines must describe one segment that is not moved against the detector");
    }
  }

  std::vector<double> numbers_;
  std::size_t read_ = 0;
};

}  // namespace

GeometryFile read_xparm(const std::filesystem::path& path, int frames) {
  Xparm file(xparm_numbers(path));
  try {
    return {{file.experiment(frames)}};
  } catch (const InputError& error) {
    core::refuse(path.string(), ": ", error.what());
  }
}

}  // namespace dekko::io
