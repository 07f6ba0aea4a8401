/// ROOT, Parquet and Arrow files. The Python package reads and writes them for a run.
#pragma once

#include <map>

#include "dekko/core/units.hpp"
#include "dekko/run/pipeline.hpp"

namespace dekko {

/// Lets a list of options have one whose items are NAME=VALUE, and whose flag may be repeated.
struct Assignments {
  std::vector<std::string> items;
};

inline void bind_option(Option& option, Assignments& member) {
  detail::bind_option(option, member.items);
  option.accumulates = true;
}

namespace run {

// clang-format off
#define DEKKO_TREE_OPTIONS(OPTION) \
  OPTION(std::optional<std::string>, tree, {}, "", valid::any, \
         "The tree to read, in a ROOT file that has several") \
  OPTION(std::vector<std::string>, hits, {}, "", valid::any, \
         "The collections to read from a ROOT or Parquet file, or their branches' prefixes") \
  OPTION(Assignments, column, {}, "", valid::any, \
         "NAME=BRANCH: the branch of a ROOT or Parquet file that holds a column; NAME= reads none")

#define DEKKO_UNIT_OPTIONS(OPTION) \
  OPTION(std::optional<std::string>, energy_unit, {}, "", valid::any, \
         "The unit of the input's energies and momenta that have no label, such as GeV") \
  OPTION(std::optional<std::string>, length_unit, {}, "", valid::any, \
         "The unit of the input's lengths that have no label, such as cm")
// clang-format on

struct TreeOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_TREE_OPTIONS)
};

struct UnitOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_UNIT_OPTIONS)
};

/// It knows the pipeline's options. Its calls may come from any thread.
class Trees {
 public:
  virtual ~Trees() = default;

  virtual std::unique_ptr<Source> open(const std::filesystem::path& path) = 0;
  /// All of a file that holds one fixed table.
  virtual Arrays table(const std::filesystem::path& path, const std::string& group) = 0;
  /// A file with one entry for each event, in the units of the input.
  virtual std::unique_ptr<FileSink> create(const std::filesystem::path& path) = 0;
};

}  // namespace run
}  // namespace dekko
