/// The command line and the option file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/job.hpp"
#include "core/path_option.hpp"

namespace dekko::cli {

// clang-format off
#define DEKKO_LOOP_OPTIONS(OPTION) \
  OPTION(std::string, max_memory, "1GiB", "", valid::any, \
         "Most memory for data, such as 512MiB or 4GiB; under bench the default is 16GiB") \
  OPTION(std::int64_t, batch_size, 0, "", valid::non_negative, \
         "Most events or frames in a batch; 0 takes as many as fit 1 GiB or max-memory") \
  OPTION(bool, resume, false, "", valid::any, \
         "Carry on from the finished batches of a run that was stopped, if there was one") \
  OPTION(bool, checkpoint, true, "", valid::any, \
         "Keep the finished batches in OUTPUT.resume until the output is whole") \
  OPTION(bool, quiet, false, "", valid::any, "Print no progress and no summary")

#define DEKKO_BENCH_OPTIONS(OPTION) \
  OPTION(int, copies, 1, "", valid::between(1, 1'000'000), "Repeat the input within the one batch") \
  OPTION(int, repeats, 0, "", valid::between(0, 1'000'000), \
         "Timed runs; 0 takes at least 5, and as many as fill a second") \
  OPTION(std::filesystem::path, json, {}, "", valid::any, "Write the results to this file")
// clang-format on

struct LoopOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_LOOP_OPTIONS)
};

struct BenchOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_BENCH_OPTIONS)
};

struct Invocation {
  enum class Action { run, bench, info, reference, verify, list_hashes };

  Action action = Action::run;
  Command* command = nullptr;  ///< Its options have been set.
  JobContext context;
  std::filesystem::path config;
  std::filesystem::path output;
  LoopOptions loop;
  BenchOptions bench;
  std::vector<std::string> kokkos_flags;
};

/// Returns nothing if the arguments asked for help or the version, which has then been printed.
/// Throws InputError for bad usage.
std::optional<Invocation> parse_arguments(const std::vector<std::string>& arguments,
                                          const std::vector<Area>& areas);

}  // namespace dekko::cli
