/// Random values come back from text, and from bytes, with the same bits.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "../support/tables.hpp"
#include "any_file.hpp"
#include "core/text.hpp"
#include "dekko/io/seeding_input.hpp"
#include "formats/text/option_text.hpp"

namespace dekko::test {
namespace {

using Points = HostTable<seeding::SpacePoints>;

template <class Real, class Bits>
Real any_finite(std::mt19937_64& random) {
  const Real value = std::bit_cast<Real>(static_cast<Bits>(random()));
  return std::isfinite(value) ? value : 0;
}

Points any_points(std::mt19937_64& random) {
  Points points;
  points.offsets.push_back(static_cast<std::int64_t>(1 + random() % 20));
  for (std::int64_t row = 0; row < points.rows(); ++row) {
    points.id.push_back(static_cast<std::int64_t>(random()));
    for (auto* column : {&points.x, &points.y, &points.z}) {
      column->push_back(any_finite<float, std::uint32_t>(random));
    }
  }
  return points;
}

/// In a random one of the forms that docs/files.md lists.
std::string as_csv(const Points& points, std::mt19937_64& random) {
  const auto pick = [&](std::initializer_list<const char*> choices) -> std::string {
    return choices.begin()[random() % choices.size()];
  };
  const std::string separator = pick({",", ";", "\t", "|", " ", ", "});
  const std::string end = pick({"\n", "\r\n", "\r"});
  const bool decimal_comma = separator == ";" && random() % 2 == 0;
  std::array<std::size_t, 5> order{0, 1, 2, 3, 4};
  std::shuffle(order.begin(), order.end(), random);
  std::string text = pick({"", "\xEF\xBB\xBF"});
  text += pick({"", "Hits of run 7"}) + end;
  const auto add_line = [&](std::array<std::string, 5> fields) {
    for (const std::size_t column : order) {
      const std::string quote = pick({"", "\""});
      if (decimal_comma) std::replace(fields[column].begin(), fields[column].end(), '.', ',');
      text += core::concat(column == order[0] ? "" : separator, quote, fields[column], quote);
    }
    text += end + (random() % 4 == 0 ? pick({"", "# a remark"}) + end : "");
  };
  add_line({pick({"hit_id", "Hit-ID"}), pick({"x", "X"}), "y", "z", "note"});
  for (std::int64_t row = 0; row < points.rows(); ++row) {
    add_line({core::to_text(points.id[row]), core::to_text(points.x[row]),
              core::to_text(points.y[row]), core::to_text(points.z[row]), "n/a"});
  }
  return text;
}

TEST(RoundTrip, PointsSurviveAnyFormOfCsv) {
  std::mt19937_64 random(1);
  const ScratchFolder folder;
  for (int trial = 0; trial < 300; ++trial) {
    const Points points = any_points(random);
    const std::string text = as_csv(points, random);
    const auto input = io::SeedingInput::open(folder.write("points.csv", text));
    ASSERT_TRUE(same_bits(input->read(0, 1).points, points)) << text;
  }
}

// clang-format off
#define DEKKO_SAMPLE_OPTIONS(OPTION) \
  OPTION(float, narrow, 0, "", valid::any, "") \
  OPTION(std::vector<double>, wide, {}, "", valid::any, "") \
  OPTION(std::int64_t, whole, 0, "", valid::any, "")
// clang-format on

struct SampleOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_SAMPLE_OPTIONS)
  bool operator==(const SampleOptions&) const = default;
};

/// --resume tells by this text whether an option has changed.
TEST(RoundTrip, OptionsSurviveFlagsAndFiles) {
  std::mt19937_64 random(2);
  const ScratchFolder folder;
  for (int trial = 0; trial < 500; ++trial) {
    SampleOptions given{
        any_finite<float, std::uint32_t>(random), {}, static_cast<std::int64_t>(random())};
    while (random() % 3 != 0) given.wide.push_back(any_finite<double, std::uint64_t>(random));
    SampleOptions from_flags, from_file;
    std::string file = "[seed]\n";
    for (std::size_t i = 0; i < 3; ++i) {
      const Option option = given.describe()[i];
      io::set_from_text(from_flags.describe()[i], option.text());
      std::vector<std::string> items;
      for (const OptionScalar& item : option.get()) {
        items.push_back(std::visit([](const auto& v) { return core::concat("'", v, "'"); }, item));
      }
      const bool is_list = option.shape == Option::Shape::list;
      file += core::concat(option.name, is_list ? " = [" : " = ", core::join(items, ","),
                           is_list ? "]\n" : "\n");
    }
    io::read_option_file(folder.write("options.toml", file), "seed", {}, from_file.describe());
    ASSERT_TRUE(from_flags == given && from_file == given) << file;
  }
}

}  // namespace
}  // namespace dekko::test
