#include <fmt/format.h>
#include <sys/resource.h>

#include <map>
#include <nlohmann/json.hpp>

#include "cli/actions.hpp"
#include "cli/backend.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"
#include "formats/pending_file.hpp"

namespace dekko::cli {
namespace {

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<double> time_runs(Batch& batch, int repeats) {
  std::vector<double> seconds;
  const Stopwatch all;
  while (repeats > 0 ? std::ssize(seconds) < repeats : seconds.size() < 5 || all.seconds() < 1) {
    const Stopwatch one;
    batch.run();
    wait_for_device();
    seconds.push_back(one.seconds());
  }
  return seconds;
}

/// In runs of their own, as timing the stages adds fences.
StageTimes time_stages(Batch& batch, std::size_t runs) {
  StageTimes times;
  std::map<std::string, std::vector<double>> samples;
  for (std::size_t run = 0; run < runs; ++run) {
    times.clear();
    const StageTimer timer(times);
    batch.run();
    for (const auto& [stage, seconds] : times) samples[stage].push_back(seconds);
  }
  for (auto& [stage, seconds] : times) seconds = median(samples[stage]);
  return times;
}

std::int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return std::int64_t{usage.ru_maxrss} * 1024;
}

std::unique_ptr<Batch> resident_batch(const Invocation& invocation, Job& job) {
  const std::int64_t copies = invocation.bench.copies;
  const std::int64_t limit = invocation.context.max_memory;
  std::int64_t bytes = 0;
  for (std::int64_t item = 0; item < job.items(); ++item) {
    bytes += job.item_bytes(item);
    if (bytes > limit / copies) {
      throw MemoryLimitError(core::concat(invocation.context.input.string(), ": one batch of ",
                                          counted(job.items() * copies, job.item_name()),
                                          " needs more than ", core::mebibytes(limit)));
    }
  }
  std::unique_ptr<Batch> batch = job.batch({0, job.items()});
  batch->read();
  batch->replicate(copies);
  batch->upload();
  try {
    batch->run();
  } catch (const MemoryLimitError& error) {
    throw MemoryLimitError(
        core::concat(invocation.context.input.string(), ": the batch ", error.what()));
  }
  wait_for_device();
  return batch;
}

}  // namespace

void run_benchmark(const Invocation& invocation) {
  const std::unique_ptr<Job> job = invocation.command->open(invocation.context);
  check_outputs(invocation, *job);
  std::unique_ptr<io::PendingFile> file;
  if (!invocation.output.empty()) file = std::make_unique<io::PendingFile>(invocation.output);

  const std::unique_ptr<Batch> batch = resident_batch(invocation, *job);
  const std::vector<double> seconds = time_runs(*batch, invocation.bench.repeats);
  const StageTimes stages = time_stages(*batch, std::clamp<std::size_t>(seconds.size() / 4, 1, 25));
  const std::int64_t items = job->items() * invocation.bench.copies;
  const BackendInfo backend = backend_info();

  if (file) {
    nlohmann::ordered_json report{
        {"subcommand", invocation.command->name()},
        {"backend", backend.name},
        {"device", backend.device},
        {"threads", backend.threads},
        {"items", items},
        {"runs", seconds.size()},
        {"median_ms", 1e3 * median(seconds)},
        {"best_ms", 1e3 * *std::min_element(seconds.begin(), seconds.end())},
        {"stages", nlohmann::ordered_json::object()},
        {"peak_bytes", peak_view_bytes()},
        {"peak_resident_bytes", peak_resident_bytes()}};
    for (const auto& [stage, stage_seconds] : stages) report["stages"][stage] = 1e3 * stage_seconds;
    file->write(report.dump(2) + '\n');
    io::PendingFile::commit(std::move(file));
  }
  if (invocation.loop.quiet) return;
  const double each = median(seconds) / static_cast<double>(std::max<std::int64_t>(items, 1));
  fmt::print("{}{}{}",
             summary_line("median",
                          fmt::format("{} for {}, {} each, over {} ({})", duration(median(seconds)),
                                      counted(items, job->item_name()), duration(each),
                                      counted(std::ssize(seconds), "run"), backend_words())),
             summary_line("stages", durations(stages)),
             summary_line("memory", core::mebibytes(peak_view_bytes()) + " in Views"));
}

}  // namespace dekko::cli
