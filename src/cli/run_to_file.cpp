#include <fmt/format.h>

#include <random>

#include "cli/actions.hpp"
#include "cli/backend.hpp"
#include "cli/output.hpp"
#include "cli/shared_loop.hpp"
#include "core/text.hpp"
#include "formats/output_paths.hpp"

namespace dekko::cli {
namespace {

/// Ranks end up to two batches apart, so each needs many.
constexpr std::int64_t batches_for_each_rank = 32;

BatchLimits batch_limits(const Invocation& invocation, const Job& job, std::int64_t items_left,
                         int ranks) {
  const std::int64_t memory = invocation.context.max_memory;
  if (invocation.loop.batch_size > 0) return {memory, invocation.loop.batch_size};
  const std::int64_t items = ranks > 1 ? items_left / (ranks * batches_for_each_rank) : items_left;
  return {std::min(memory, job.ample_batch_bytes()), std::max<std::int64_t>(items, 1)};
}

/// The first rank chooses, as it alone sees the checkpoint.
std::int64_t agree_on_seed(Ranks& ranks, const Invocation& invocation) {
  std::int64_t seed = 0;
  if (!ranks.is_first()) {
    ranks.wait(Tag::start, seed);
    return seed;
  }
  std::random_device entropy;
  seed = std::uniform_int_distribution<std::int64_t>()(entropy);
  if (invocation.loop.resume) seed = checkpointed_seed(invocation.output).value_or(seed);
  for (int other = 1; other < ranks.size(); ++other) ranks.send(other, Tag::start, seed);
  return seed;
}

/// Ranks must cut the same job into the same batches, whatever their threads and devices, so all
/// take the first rank's limits and first item.
void agree_on_plan(Ranks& ranks, const Invocation& invocation, const Job& job, BatchLimits& limits,
                   std::int64_t& first_item) {
  // Each node may have a copy of the input, made at a time of its own.
  std::vector<Fact> own = facts_of(invocation, job, job.inputs(), Evidence::samples);
  own.push_back({"the output", invocation.output.string()});
  own.push_back({"max-memory", core::to_text(invocation.context.max_memory)});
  if (ranks.is_first()) {
    for (int other = 1; other < ranks.size(); ++other) {
      ranks.send(other, Tag::start, own, limits, first_item);
    }
    return;
  }
  std::vector<Fact> first;
  ranks.wait(Tag::start, first, limits, first_item);
  const auto differing = std::mismatch(own.begin(), own.end(), first.begin(), first.end()).first;
  if (differing != own.end()) {
    core::refuse("the ranks differ in ", differing->subject(),
                 "; set DEKKO_ALONE=1 if each has a job of its own");
  }
}

LoopTimes run_from(std::int64_t first_item, Ranks& ranks, const Invocation& invocation, Job& job,
                   const StoreBatch& store) {
  BatchLimits limits = batch_limits(invocation, job, job.items() - first_item, ranks.size());
  if (ranks.size() > 1) agree_on_plan(ranks, invocation, job, limits, first_item);
  BatchPlan plan(job, limits, first_item);
  const std::string input_name = invocation.context.input.string();
  if (ranks.size() > 1) return share_batches(ranks, job, plan, input_name, store);
  return run_batches(
      job, [&] { return plan.next(); }, input_name, store);
}

struct Record {
  std::int64_t resumed = 0;
  LoopTimes times;
  StageTimes stages;
};

Record write_output(Ranks& ranks, const Invocation& invocation, Job& job) {
  Record record;
  Output output(invocation, job);
  try {
    const StageTimer timer(record.stages);
    const Stopwatch resuming;
    if (invocation.loop.resume) record.resumed = output.resume();
    const double replay_seconds = resuming.seconds();
    record.times =
        run_from(record.resumed, ranks, invocation, job, std::bind_front(&Output::store, &output));
    const Stopwatch closing;
    output.commit();
    record.times.write += replay_seconds + closing.seconds();
  } catch (const MemoryLimitError& error) {
    const std::optional<std::string> kept = output.abandon();
    if (!kept) throw;
    core::refuse(error.what(), "; raise --max-memory, and --resume carries on after ", *kept);
  } catch (const InputError& error) {
    const std::optional<std::string> kept = output.abandon();
    if (!kept) throw;
    core::refuse(error.what(), "; if the input stays as it is, --resume carries on after ", *kept);
  } catch (const std::runtime_error& error) {
    const std::optional<std::string> kept = output.abandon();
    if (!kept) throw;
    throw std::runtime_error(core::concat(error.what(), "; --resume carries on after ", *kept));
  }
  return record;
}

void print_summary(const Invocation& invocation, const Job& job, const Record& record, int ranks,
                   double seconds) {
  const LoopTimes& times = record.times;
  const StageTimes& stages = record.stages;
  std::string text = job.summary();
  const bool simulated = invocation.context.input.empty();
  const StageTimes steps = simulated ? StageTimes{{"simulate", times.read}, {"write", times.write}}
                                     : StageTimes{{"read", times.read},
                                                  {"upload", times.upload},
                                                  {"run", times.run},
                                                  {"download", times.download},
                                                  {"write", times.write}};
  if (invocation.loop.resume) {
    text += summary_line("resumed", "after " + counted(record.resumed, job.item_name()));
  }
  if (ranks > 1) {
    text +=
        summary_line("shared", "among " + counted(ranks, "rank") + "; the times are the first's");
  }
  text += summary_line("time", duration(seconds) + ": " + durations(steps));
  if (!stages.empty())
    text += summary_line("kernels", durations(stages) + " (" + backend_words() + ")");
  text += summary_line("wrote",
                       counted(job.items(), job.item_name()) + " to " + invocation.output.string());
  fmt::print("{}", text);
}

}  // namespace

void check_outputs(const Invocation& invocation, Job& job) {
  std::vector<std::filesystem::path> inputs = job.inputs();
  inputs.push_back(invocation.config);
  const auto protect_inputs = [&](const std::string& name, const std::filesystem::path& output) {
    std::error_code missing;
    if (!std::filesystem::exists(output, missing)) return;
    for (const std::filesystem::path& input : inputs) {
      if (std::filesystem::equivalent(input, output, missing)) {
        core::refuse(output.string(), ": ", name, " would replace the input ", input.string());
      }
    }
  };
  protect_inputs("the output", invocation.output);
  for (const SideOutput& side : job.side_outputs()) {
    protect_inputs(side.name, side.path);
    if (io::is_same_file(side.path, invocation.output)) {
      core::refuse(side.path.string(), ": ", side.name, " would replace the output");
    }
    const io::PendingFile trial(side.path);
  }
}

void run_to_file(const Invocation& invocation, Ranks& ranks) {
  const Stopwatch stopwatch;
  JobContext context = invocation.context;
  context.drawn_seed = agree_on_seed(ranks, invocation);
  const std::unique_ptr<Job> job = invocation.command->open(context);
  if (!ranks.is_first()) {
    run_from(0, ranks, invocation, *job, {});
    return;
  }
  check_outputs(invocation, *job);
  const Record record = write_output(ranks, invocation, *job);
  for (const std::string& warning : job->warnings()) print_message("warning: " + warning);
  if (!invocation.loop.quiet)
    print_summary(invocation, *job, record, ranks.size(), stopwatch.seconds());
  fmt::print("{}", job->answer());
}

}  // namespace dekko::cli
