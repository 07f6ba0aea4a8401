#include "dekko/run/run.hpp"

#include <random>

#include "core/staging_pool.hpp"
#include "formats/event_files.hpp"
#include "formats/hdf5/reading_threads.hpp"
#include "formats/text/numbers.hpp"
#include "formats/text/option_text.hpp"
#include "run/array_source.hpp"
#include "run/checkpoint.hpp"
#include "run/input_watch.hpp"
#include "run/joined_source.hpp"
#include "run/outputs.hpp"
#include "run/shared_loop.hpp"
#include "run/stopwatch.hpp"
#include "run/tables.hpp"

namespace dekko::run {

Setting RunOptions::setting(bool reads_files) const {
  // Where the user's own arrays or the results are in memory anyway, a limit would only refuse.
  const std::int64_t usual = std::int64_t{1} << (reads_files && !output.empty() ? 30 : 50);
  Setting made{max_memory ? io::parse_byte_count("max-memory", *max_memory) : usual,
               max_memory.has_value(), output};
  made.summarizes = !quiet;
  made.trees = trees;
  if (!part) return made;
  const std::size_t slash = std::min(part->find('/'), part->size());
  made.part = io::parse_integer(part->substr(0, slash)).value_or(-1);
  made.parts = io::parse_integer(part->substr(std::min(slash + 1, part->size()))).value_or(0);
  if (made.part < 0 || made.part >= made.parts || made.parts > 1'000'000) {
    core::refuse("part must be I/N, with I from 0 to N - 1 and N up to a million, got ",
                 core::quote(*part));
  }
  return made;
}

struct Run::State {
  State(Pipeline& pipeline, RunOptions options, std::vector<Sink*> sinks)
      : pipeline(pipeline), options(std::move(options)), sinks(std::move(sinks)) {}

  int ranks() const { return options.ranks != nullptr ? options.ranks->size() : 1; }
  bool is_first() const { return ranks() == 1 || options.ranks->is_first(); }

  /// The first rank chooses, as it alone sees the checkpoint.
  std::int64_t agree_on_seed() const {
    if (!is_first()) return numbers_in(options.ranks->wait(Tag::start))[0];
    if (pipeline.is_set_up()) return 0;
    std::random_device entropy;
    std::int64_t seed = std::uniform_int_distribution<std::int64_t>()(entropy);
    if (options.resume) {
      for (const Fact& fact : Checkpoint::facts_beside(options.output)) {
        if (fact.name == option_fact("seed")) seed = io::parse_integer(fact.value).value_or(seed);
      }
    }
    for (int other = 1; other < ranks(); ++other) {
      options.ranks->send(other, Tag::start, {numbers({seed})});
    }
    return seed;
  }

  void prepare(bool reads_files) {
    if (arrivals) core::refuse("the last source still waits for frames");
    if (sources > 0) {
      if (options.part) core::refuse("part needs all the input at once, not batch by batch");
      setting.continues = true;
      return;
    }
    if (options.resume && (!reads_files || options.output.empty())) {
      core::refuse("resume needs an output, and files as the input");
    }
    const bool is_open_ended = setting.is_open_ended;
    setting = options.setting(reads_files);
    setting.is_open_ended = is_open_ended;
    setting.drawn_seed = agree_on_seed();
    if (is_first()) setting.progress = options.progress;
    if (reads_files) io::set_reading_threads(host_threads());
    may_resume = reads_files && !options.output.empty();
  }

  void start(Source& source) {
    plan = pipeline.start(source, setting);
    done = plan.items.first;
    inputs = source.files();
    for (const std::filesystem::path& file : pipeline.files()) inputs.push_back(file);
    watch = InputWatch(inputs);
    if (++sources > 1) may_resume = false;
    if (!is_first()) return;
    if (!outputs) {
      // Before the output is tried, which an input's write protection would stop with other words.
      if (!options.output.empty()) spare_inputs("the output", options.output, inputs);
      outputs.emplace(pipeline, options, sinks);
    }
    outputs->spare(inputs);
    outputs->spare(options.spared);
    if (options.resume && !outputs->is_hdf5()) {
      core::refuse("resume needs an HDF5 output; a job with another can be cut up with part");
    }
    may_resume &= outputs->is_hdf5();
    if (!may_resume) return;
    checkpoint.emplace(options.output, [this] {
      std::vector<Fact> facts = facts_of(pipeline, plan, inputs, Evidence::strict);
      facts.push_back({option_fact("columns"), core::join(options.columns, ",")});
      facts.push_back({option_fact("compress"), options.compress ? "true" : "false"});
      return facts;
    });
    if (!options.resume) return;
    const Stopwatch replaying;
    // First, so that the checkpoint has the only name of the values.
    outputs->remove_abandoned_attempts();
    checkpoint->replay(done, outputs->file(), [this](ItemRange items, Arrays results) {
      outputs->write(merged(items, std::move(results)));
      show_progress(items.end());
    });
    resumed = checkpoint->items();
    done += resumed;
    replay_seconds = replaying.seconds();
  }

  void show_progress(std::int64_t end) const {
    if (options.progress && is_first()) options.progress(end - plan.items.first, plan);
  }

  Arrays merged(ItemRange items, Arrays results) {
    for (const Array& told : results.take("notes/warning")) {
      if (!std::exchange(batch_has_warned, true)) append(notes.warnings, told.texts());
    }
    pipeline.merge(items, results);
    return results;
  }

  void store(ItemRange items, Arrays results) {
    // The last batch is left out, so that a job of one batch pays nothing.
    if (!may_resume || !options.checkpoint || items.end() == plan.items.end()) {
      return outputs->write(merged(items, std::move(results)));
    }
    const Arrays left = merged(items, results), written = outputs->chosen(left);
    Arrays needed;
    for (const Array& array : results) {
      const bool is_dropped = is_among(array, left) && !is_among(array, written);
      if (!is_dropped || pipeline.merge_reads(array)) needed.add(array);
    }
    checkpoint->save(items, std::move(needed), written, outputs->file(),
                     [&] { outputs->write(left, written); });
  }

  BatchLimits batch_limits(const Source& source, std::int64_t items_left) const {
    // Ranks end up to two batches apart, so each needs many.
    constexpr std::int64_t batches_for_each_rank = 32;
    if (options.batch_size > 0) return {setting.max_memory, options.batch_size};
    if (source.is_resident() && !setting.memory_is_given)
      return {unlimited_memory, unlimited_memory};
    const std::int64_t items = items_left / (ranks() > 1 ? ranks() * batches_for_each_rank : 1);
    // Python's libraries hold several copies of what they read and write.
    const bool has_trees = io::names_a_tree(options.output) ||
                           (!inputs.empty() && !io::tree_format_of(inputs[0]).empty());
    const std::int64_t bytes = std::min(setting.max_memory, plan.ample_batch_bytes);
    return {has_trees ? bytes / 4 : bytes, std::max<std::int64_t>(items, 1)};
  }

  /// Ranks must cut the same job into the same batches, whatever their threads and devices, so all
  /// take the first rank's limits and first item.
  void agree_on_batches(BatchLimits& limits) {
    // Each node may have a copy of the input, made at a time of its own.
    std::vector<Fact> own = facts_of(pipeline, plan, inputs, Evidence::samples);
    own.push_back({"the output", options.output.string()});
    own.push_back({"max-memory", core::to_text(setting.max_memory)});
    if (is_first()) {
      const Arrays told{as_array(own), numbers({limits.bytes, limits.items, done})};
      for (int other = 1; other < ranks(); ++other) options.ranks->send(other, Tag::start, told);
      return;
    }
    const Arrays told = options.ranks->wait(Tag::start);
    limits = {numbers_in(told)[0], numbers_in(told)[1]};
    done = numbers_in(told)[2];
    const std::vector<Fact> first = facts_in(told);
    const auto differing = std::mismatch(own.begin(), own.end(), first.begin(), first.end()).first;
    if (differing != own.end()) {
      core::refuse("the ranks differ in ", differing->subject(),
                   "; set DEKKO_ALONE=1 if each has a job of its own");
    }
  }

  void run_until(std::int64_t end, const Source& source) {
    BatchLimits limits = batch_limits(source, end - done);
    if (ranks() > 1) agree_on_batches(limits);
    Batches batches(pipeline, limits, {done, end - done});
    const Job job{pipeline,
                  plan,
                  times,
                  std::bind_front(&State::show_progress, this),
                  ranks() == 1 && outputs->take_gpu_arrays(),
                  [this] { watch.check_some(); }};
    const StoreBatch keep = std::bind_front(&State::store, this);
    show_progress(done);
    if (ranks() > 1) {
      share_batches(*options.ranks, job, batches, keep);
    } else {
      run_batches(
          job, [&] { return batches.next(); }, keep);
    }
    done = end;
  }

  void end_source(const Source& source) {
    items += plan.items.count;
    watch.check_all();
    if (!is_first()) return;
    const Stopwatch closing;
    core::free_spare_staging();
    Arrays last = pipeline.finish();
    for (Array& array : last) {
      if (!array.owner) array = owned(array);
    }
    outputs->write(on_host(std::move(last)));
    outputs->end_source();
    append(notes.warnings, source.warnings());
    times.write += closing.seconds();
  }

  void run_whole(Source& source) {
    guarded([&] {
      start(source);
      if (setting.continues && plan.items.count == 0) return;
      run_until(plan.items.end(), source);
      end_source(source);
    });
  }

  /// Calls `step`, and adds to its failure what a resumed run would gain.
  template <class Step>
  void guarded(const Step& step) {
    const auto kept = [&] {
      if (checkpoint && checkpoint->items() > 0)
        return counted(checkpoint->items(), plan.item_name);
      if (checkpoint && checkpoint->is_new()) checkpoint->remove();
      throw;
    };
    try {
      step();
    } catch (const InputChanged&) {
      // With more files than are checked for each batch, some may hold what was read too late.
      if (checkpoint && !watch.checks_all_each_time()) checkpoint->remove();
      throw;
    } catch (const MemoryLimitError& error) {
      core::refuse(error.what(), "; raise --max-memory, and --resume carries on after ", kept());
    } catch (const InputError& error) {
      core::refuse(error.what(), "; if the input stays as it is, --resume carries on after ",
                   kept());
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(core::concat(error.what(), "; --resume carries on after ", kept()));
    }
  }

  void summarize() {
    const double write = times.write + replay_seconds;
    const StageTimes steps = pipeline.name().starts_with("simulate")
                                 ? StageTimes{{"simulate", times.read}, {"write", write}}
                                 : StageTimes{{"read", times.read},
                                              {"upload", times.upload},
                                              {"run", times.run},
                                              {"download", times.download},
                                              {"write", write}};
    Notes::Lines& lines = notes.summary;
    if (options.resume) lines.emplace_back("resumed", "after " + counted(resumed, plan.item_name));
    if (ranks() > 1) {
      lines.emplace_back("shared",
                         "among " + counted(ranks(), "rank") + "; the times are the first's");
    }
    if (options.part) {
      lines.emplace_back(
          "part", core::concat(*options.part, ", from ", plan.item_name, " ", plan.items.first));
    }
    lines.emplace_back("time", duration(stopwatch.seconds()) + ": " + durations(steps));
    if (options.output.empty()) return;
    lines.emplace_back("wrote", counted(items, plan.item_name) + " to " + options.output.string());
  }

  core::StagingReuse staging_reuse;
  Pipeline& pipeline;
  RunOptions options;
  std::vector<Sink*> sinks;
  Stopwatch stopwatch;
  Setting setting;
  std::optional<Outputs> outputs;
  std::optional<Checkpoint> checkpoint;
  Notes notes;
  LoopTimes times;
  double replay_seconds = 0;
  std::int64_t sources = 0, items = 0, resumed = 0;
  bool may_resume = false, batch_has_warned = false;

  /// Of the source at hand.
  Plan plan;
  std::int64_t done = 0;
  std::vector<std::filesystem::path> inputs;
  InputWatch watch;
  std::unique_ptr<JoinedSource> arrivals;  ///< While the plan has more items than have come.
};

Run::Run(Pipeline& pipeline, RunOptions options, std::vector<Sink*> sinks)
    : state_(std::make_unique<State>(pipeline, std::move(options), std::move(sinks))) {}

Run::~Run() = default;

void Run::add_files(const std::vector<std::filesystem::path>& inputs) {
  State& s = *state_;
  s.prepare(true);
  const std::unique_ptr<Source> source = s.pipeline.open(inputs, s.setting);
  s.run_whole(*source);
  if (inputs.size() < 2 || !s.outputs || s.options.output.empty()) return;
  s.outputs->write({Array::of_texts("@inputs", {inputs.begin(), inputs.end()})});
}

void Run::add_source(Source& source) {
  state_->prepare(!source.files().empty());
  state_->run_whole(source);
}

void Run::add_arrays(const Arrays& arrays) {
  ArraySource source(arrays, state_->pipeline.known_tables());
  add_source(source);
}

void Run::add_batch(const Arrays& arrays) {
  State& s = *state_;
  if (s.options.part) core::refuse("part needs all the input at once, not batch by batch");
  auto batch = std::make_shared<ArraySource>(arrays, s.pipeline.known_tables());
  const bool starts = !s.arrivals;
  if (starts) {
    s.setting.is_open_ended = true;
    s.prepare(false);
    s.arrivals = std::make_unique<JoinedSource>();
  }
  s.arrivals->append([batch] { return batch; });
  if (starts) s.start(*s.arrivals);
  if (s.setting.continues && s.plan.items.count == 0) return s.arrivals.reset();

  std::int64_t end = s.plan.lead ? s.done : s.plan.items.end();
  const std::int64_t there = s.arrivals->items() - s.plan.lead.value_or(0);
  const bool may_run = s.pipeline.has_surveyed();
  while (may_run && end < s.plan.items.end() && s.pipeline.unit_end(end) <= there)
    end = s.pipeline.unit_end(end);
  if (end > s.done || s.plan.items.count == 0) s.run_until(end, *s.arrivals);
  if (end == s.plan.items.end()) return s.end_source(*std::exchange(s.arrivals, nullptr));
  s.arrivals->drop_before(end + s.plan.lead.value_or(0));
  if (end < there) batch->keep_frames();
}

Notes Run::finish() {
  State& s = *state_;
  if (s.sources == 0) core::refuse("the input has no batch");
  if (s.arrivals) {
    core::refuse("the input ends after ", counted(s.arrivals->items(), s.plan.item_name), ", but ",
                 s.plan.items.end() + s.plan.lead.value_or(0), " are needed");
  }
  if (!s.is_first()) return {};
  const Stopwatch closing;
  s.guarded([&] { s.outputs->commit(s.notes); });
  if (s.checkpoint) s.checkpoint->remove();
  s.times.write += closing.seconds();
  s.pipeline.report(s.notes);
  std::set<std::string> told;
  std::erase_if(s.notes.warnings,
                [&](const std::string& line) { return !told.insert(line).second; });
  if (!s.options.quiet) s.summarize();
  return std::move(s.notes);
}

Notes run_files(Pipeline& pipeline, const std::vector<std::filesystem::path>& inputs,
                RunOptions options) {
  Run run(pipeline, std::move(options));
  run.add_files(inputs);
  return run.finish();
}

}  // namespace dekko::run
