/// The command line and the option file, for the program and for `python -m dekko`.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/path_option.hpp"
#include "dekko/run/run.hpp"

namespace dekko::cli {

// clang-format off
#define DEKKO_BENCH_OPTIONS(OPTION) \
  OPTION(int, copies, 1, "", valid::between(1, 1'000'000), "Repeat the input within the one batch") \
  OPTION(int, repeats, 0, "", valid::between(0, 1'000'000), \
         "Timed runs; 0 takes at least 5, and as many as fill a second") \
  OPTION(std::filesystem::path, json, {}, "", valid::any, "Write the results to this file")
// clang-format on

struct BenchOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_BENCH_OPTIONS)
};

struct Invocation {
  enum class Action { run, bench, info, reference, verify, list_hashes };

  Action action = Action::run;
  run::Pipeline* pipeline = nullptr;         ///< Its options have been set.
  std::unique_ptr<run::Pipeline> converter;  ///< Owns `pipeline`, if that only converts.
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path picture;
  /// Why the program cannot do this without the Python package, if it cannot.
  std::string needs_python;
  run::RunOptions run;
  BenchOptions bench;
  std::vector<std::string> kokkos_flags;
};

/// Returns nothing if the arguments asked for help or the version, which has then been printed.
/// Throws InputError for bad usage.
std::optional<Invocation> parse_arguments(const std::vector<std::string>& arguments,
                                          const std::vector<run::Area>& areas);

}  // namespace dekko::cli
