#include "cli/report.hpp"

#include <fmt/format.h>

#include "cli/actions.hpp"
#include "cli/kokkos_session.hpp"
#include "run/device.hpp"
#include "run/progress_bar.hpp"

namespace dekko::cli {

void print_message(std::string_view text) {
  std::string line;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    line += code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, c);
  }
  fmt::print(stderr, "dekko: {}\n", line);
}

std::string summary_line(std::string_view label, std::string_view text) {
  return fmt::format("{:<9}{}\n", label, text);
}

std::string backend_words() {
  const run::BackendInfo info = run::backend_info();
  return info.name + ", " + (info.is_gpu ? info.device : run::counted(info.threads, "thread"));
}

void run_to_file(const Invocation& invocation, run::Ranks& ranks) {
  run::Notes notes;
  run::StageTimes stages;
  {
    run::ProgressBar bar;
    run::RunOptions options = invocation.run;
    options.ranks = &ranks;
    // Timing the stages takes a fence for each.
    std::optional<StageTimer> timer;
    if (!options.quiet) {
      options.progress = std::bind_front(&run::ProgressBar::show, &bar);
      timer.emplace(stages);
    }
    notes = run::run_files(*invocation.pipeline, invocation.inputs, options);
  }
  for (const std::string& warning : notes.warnings) print_message("warning: " + warning);
  if (!stages.empty() && !notes.summary.empty()) {
    notes.summary.emplace(notes.summary.end() - 1, "kernels",
                          run::durations(stages) + " (" + backend_words() + ")");
  }
  for (const run::Notes::Lines& lines : {notes.summary, notes.answers}) {
    for (const auto& [label, text] : lines) fmt::print("{}", summary_line(label, text));
  }
}

}  // namespace dekko::cli
