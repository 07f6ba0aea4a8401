#include <algorithm>
#include <cfenv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "cli/actions.hpp"
#include "cli/heap.hpp"
#include "cli/join.hpp"
#include "cli/kokkos_session.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"
#include "formats/pending_file.hpp"
#include "kernel/affinity.hpp"
#include "run/device.hpp"

namespace dekko::cli {
namespace {

using run::Outcome;
using run::Ranks;

std::string for_the_shell(const std::vector<std::string>& arguments) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_=.,/+:@").find(c) != std::string_view::npos;
  };
  std::string line;
  for (const std::string& word : arguments) {
    const char* const quote = !word.empty() && std::ranges::all_of(word, is_plain) ? "" : "'";
    line += core::concat(" ", quote);
    for (const char c : word) line += c == '\'' ? R"('\'')" : std::string(1, c);
    line += quote;
  }
  return line;
}

void dispatch(const std::vector<std::string>& arguments, Ranks& ranks) {
  // First, as the pipelines must go before Kokkos does.
  std::optional<KokkosSession> kokkos;
  const std::vector<run::Area> areas = run::areas();
  std::optional<Invocation> invocation;
  try {
    invocation = parse_arguments(arguments, areas);
    if (invocation && !invocation->needs_python.empty()) {
      core::refuse(invocation->needs_python, "; run: python -m dekko", for_the_shell(arguments));
    }
  } catch (const InputError&) {
    // So that the error is told once, and no rank with other arguments waits for ever.
    join_ranks(ranks);
    throw;
  }
  if (!invocation) return;
  using Action = Invocation::Action;
  const Action action = invocation->action;
  if (action == Action::reference) return print_reference(*invocation->pipeline);
  // A rank can start MPI only once, so what a script may ask before its job must leave MPI alone.
  if (action == Action::run || action == Action::bench) join_ranks(ranks);
  // The first rank speaks for all.
  if (!ranks.is_first()) std::cout.setstate(std::ios::failbit);
  if (action == Action::bench && ranks.size() > 1) {
    throw InputError("bench times one process; start it without a launcher");
  }

  std::optional<run::NodeShare> share;
  if (ranks.size() > 1) share = ranks.network().node_share();
  kokkos.emplace(invocation->kokkos_flags, share);
  if (action != Action::run) run::start_device();
  if (action == Action::info) return print_info();
  if (action == Action::verify) return verify_build();
  if (action == Action::list_hashes) return print_hashes();
  io::PendingFile::remove_all_on_signals();
  if (action == Action::bench) return run_benchmark(*invocation);
  run_to_file(*invocation, ranks);
}

Outcome attempt(const std::vector<std::string>& arguments, Ranks& ranks) {
  try {
    dispatch(arguments, ranks);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      return {1, "standard output cannot be written"};
    }
  } catch (const run::Stopped&) {
    return {};
  } catch (const MemoryLimitError& error) {
    return {Outcome::bad_input, std::string(error.what()) + "; raise --max-memory"};
  } catch (const InputError& error) {
    return {Outcome::bad_input, error.what()};
  } catch (const std::bad_alloc&) {
    return {1, "out of memory; lower --max-memory or --batch-size"};
  } catch (const std::exception& error) {
    return {1, error.what()};
  }
  return {};
}

}  // namespace
}  // namespace dekko::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace dekko::cli;
  // So that a file size limit is a failed write, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  // Linking with -ffast-math, as icpx does by default, has denormal numbers flushed to zero.
  std::fesetenv(FE_DFL_ENV);
  start_heap_in_huge_pages();
  dekko::kernel::unbind_new_threads();
  dekko::run::Ranks ranks;
  const dekko::run::Outcome outcome = ranks.conclude(attempt({argv + 1, argv + argc}, ranks));
  if (outcome.status == 0) return 0;
  print_message(outcome.message);
  // Skips the libraries' exit handlers: HDF5's crashes on a file that could not be closed.
  std::fflush(nullptr);
  std::_Exit(outcome.status);
}
