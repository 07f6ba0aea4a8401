#include "verify/verify.hpp"

#include <gmock/gmock.h>

namespace dekko::verify {
namespace {

using testing::HasSubstr;

/// Its columns are "a", "b" and so on.
Job job_of(const std::string& name, const std::vector<std::vector<float>>& columns) {
  return {name, [=](Hashes& hashes) {
            char letter = 'a';
            for (const auto& column : columns) hashes.add({letter++}, column);
          }};
}

TEST(Verify, NamesTheFirstColumnThatDiffers) {
  const Job first = job_of("first", {{1}});
  const std::string list = list_hashes({first, job_of("second", {{1, 2}, {0, 4}, {5}})});
  const auto second_gives = [&](const std::vector<std::vector<float>>& columns) {
    return compare({first, job_of("second", columns)}, list);
  };
  EXPECT_EQ(second_gives({{1, 2}, {0, 4}, {5}}).difference, "");
  EXPECT_EQ(second_gives({{1, 2}, {0, 4}, {5}}).columns, 4);
  EXPECT_THAT(second_gives({{1, 2}, {-0.F, 4}, {6}}).difference,
              HasSubstr("job second: column b has the hash"));
  EXPECT_THAT(second_gives({{2, 1}, {0, 4}, {5}}).difference, HasSubstr("column a has the hash"));
  EXPECT_THAT(second_gives({{1, 2}, {0, 4}}).difference, HasSubstr("column c is missing"));
  EXPECT_THAT(second_gives({{1, 2}, {0, 4}, {5}, {}}).difference,
              HasSubstr("d is not in the list"));
}

TEST(Verify, NamesAJobThatFails) {
  const Job job{"launch", [](Hashes&) { throw std::runtime_error("too large a team"); }};
  EXPECT_EQ(compare({job}, "").difference, "job launch: failed: too large a team");
}

}  // namespace
}  // namespace dekko::verify
