#include <fmt/format.h>
#include <sys/resource.h>

#include <map>
#include <nlohmann/json.hpp>

#include "cli/actions.hpp"
#include "cli/kokkos_session.hpp"
#include "cli/report.hpp"
#include "run/outputs.hpp"
#include "run/stopwatch.hpp"
#include "run/tables.hpp"

namespace dekko::cli {
namespace {

using namespace run;

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<double> time_runs(Pipeline& pipeline, int repeats) {
  std::vector<double> seconds;
  const Stopwatch all;
  while (repeats > 0 ? std::ssize(seconds) < repeats : seconds.size() < 5 || all.seconds() < 1) {
    const Stopwatch one;
    pipeline.run();
    wait_for_device();
    seconds.push_back(one.seconds());
  }
  return seconds;
}

/// In runs of their own, as timing the stages adds fences.
StageTimes time_stages(Pipeline& pipeline, std::size_t runs) {
  StageTimes times;
  std::map<std::string, std::vector<double>> samples;
  for (std::size_t run = 0; run < runs; ++run) {
    times.clear();
    const StageTimer timer(times);
    pipeline.run();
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

Arrays read_as_one_batch(Pipeline& pipeline, const Plan& plan, std::int64_t copies,
                         std::int64_t limit) {
  const Origin origin = pipeline.origin_of(plan.items.first);
  if (origin.items.end() < plan.items.end()) core::refuse("bench takes one input file");
  std::int64_t bytes = 0;
  for (std::int64_t item = plan.items.first; item < plan.items.end(); ++item) {
    bytes += pipeline.item_bytes(item);
    if (bytes <= limit / copies) continue;
    throw MemoryLimitError(core::concat(origin.prefix(), "one batch of ",
                                        counted(plan.items.count * copies, plan.item_name),
                                        " needs more than ", core::mebibytes(limit)));
  }
  return pipeline.replicate(pipeline.read(plan.items), copies);
}

}  // namespace

void run_benchmark(const Invocation& invocation) {
  Pipeline& pipeline = *invocation.pipeline;
  const Setting setting = invocation.run.setting(true);
  const std::unique_ptr<Source> source = pipeline.open(invocation.inputs, setting);
  const Plan plan = pipeline.start(*source, setting);
  std::unique_ptr<io::PendingFile> file;
  if (const std::filesystem::path& json = invocation.bench.json; !json.empty()) {
    for (const auto& inputs : {source->files(), pipeline.files(), invocation.run.spared}) {
      spare_inputs("the output", json, inputs);
    }
    file = std::make_unique<io::PendingFile>(json);
  }

  const Arrays in = read_as_one_batch(pipeline, plan, invocation.bench.copies, setting.max_memory);
  const Origin origin = source->origin(0);
  try {
    pipeline.load(in, plan.items);
    naming(origin, [&] { pipeline.run(); });
  } catch (const MemoryLimitError& error) {
    throw MemoryLimitError(core::concat(origin.prefix(), "the batch ", error.what()));
  }
  wait_for_device();
  const std::vector<double> seconds = time_runs(pipeline, invocation.bench.repeats);
  const StageTimes stages =
      time_stages(pipeline, std::clamp<std::size_t>(seconds.size() / 4, 1, 25));
  const std::int64_t items = plan.items.count * invocation.bench.copies;
  const BackendInfo backend = backend_info();

  if (file) {
    nlohmann::ordered_json report{
        {"subcommand", pipeline.name()},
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
  if (invocation.run.quiet) return;
  const double each = median(seconds) / static_cast<double>(std::max<std::int64_t>(items, 1));
  fmt::print("{}{}{}",
             summary_line("median",
                          fmt::format("{} for {}, {} each, over {} ({})", duration(median(seconds)),
                                      counted(items, plan.item_name), duration(each),
                                      counted(std::ssize(seconds), "run"), backend_words())),
             summary_line("stages", durations(stages)),
             summary_line("memory", core::mebibytes(peak_view_bytes()) + " in Views"));
}

}  // namespace dekko::cli
