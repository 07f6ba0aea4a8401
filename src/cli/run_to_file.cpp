#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "cli/actions.hpp"
#include "cli/backend.hpp"
#include "cli/batch_loop.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"

namespace dekko::cli {
namespace {

/// Larger batches gain nothing on any device, and overlap less with reading and writing.
constexpr std::int64_t automatic_batch_bytes = std::int64_t{1} << 30;

/// While it lives, a signal that ends the process removes the file first.
class RemoveOnSignal {
 public:
  explicit RemoveOnSignal(const std::filesystem::path& path) : path_(path.string()) {
    doomed = path_.c_str();
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      if (std::signal(signal, remove_and_end) == SIG_IGN) std::signal(signal, SIG_IGN);
    }
  }
  ~RemoveOnSignal() { doomed = nullptr; }
  RemoveOnSignal(const RemoveOnSignal&) = delete;
  RemoveOnSignal& operator=(const RemoveOnSignal&) = delete;

 private:
  static void remove_and_end(int signal) {
    if (const char* path = doomed) ::unlink(path);
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static inline std::atomic<const char*> doomed = nullptr;
  std::string path_;
};

BatchLimits batch_limits(const Invocation& invocation) {
  const std::int64_t memory = invocation.context.max_memory;
  if (invocation.loop.batch_size > 0) return {memory, invocation.loop.batch_size};
  return {std::min(memory, automatic_batch_bytes), std::numeric_limits<std::int64_t>::max()};
}

void print_summary(const Invocation& invocation, const Job& job, const LoopTimes& times,
                   const StageTimes& stages, double seconds) {
  std::string text = job.summary();
  const bool simulated = invocation.context.input.empty();
  const StageTimes steps = simulated ? StageTimes{{"simulate", times.read}, {"write", times.write}}
                                     : StageTimes{{"read", times.read},
                                                  {"upload", times.upload},
                                                  {"run", times.run},
                                                  {"download", times.download},
                                                  {"write", times.write}};
  text += summary_line("time", duration(seconds) + ": " + durations(steps));
  if (!stages.empty())
    text += summary_line("kernels", durations(stages) + " (" + backend_words() + ")");
  text += summary_line("wrote",
                       counted(job.items(), job.item_name()) + " to " + invocation.output.string());
  fmt::print("{}", text);
}

}  // namespace

void protect_inputs(const Invocation& invocation, const Job& job) {
  std::error_code missing;
  if (!std::filesystem::exists(invocation.output, missing)) return;
  std::vector<std::filesystem::path> inputs = job.inputs();
  inputs.push_back(invocation.config);
  for (const std::filesystem::path& input : inputs) {
    if (std::filesystem::equivalent(input, invocation.output, missing)) {
      core::refuse(invocation.output.string(), ": the output would replace the input ",
                   input.string());
    }
  }
}

void run_to_file(const Invocation& invocation) {
  const Stopwatch stopwatch;
  const std::unique_ptr<Job> job = invocation.command->open(invocation.context);
  protect_inputs(invocation, *job);
  io::Hdf5Writer output(invocation.output);
  const RemoveOnSignal cleanup(output.temporary());
  output.record(invocation.command->options());

  StageTimes stages;
  LoopTimes times;
  {
    const StageTimer timer(stages);
    const ProgressBar bar(job->items(), job->item_name(), !invocation.loop.quiet);
    times = run_batches(*job, batch_limits(invocation), invocation.context.input.string(), output,
                        [&](std::int64_t done) { bar.show(done); });
  }
  const Stopwatch closing;
  output.commit();
  times.write += closing.seconds();

  for (const std::string& warning : job->warnings()) print_message("warning: " + warning);
  if (!invocation.loop.quiet) print_summary(invocation, *job, times, stages, stopwatch.seconds());
  fmt::print("{}", job->answer());
}

}  // namespace dekko::cli
