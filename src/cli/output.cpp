#include "cli/output.hpp"

#include <fmt/chrono.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "core/text.hpp"
#include "dekko/version.hpp"
#include "io/numbers.hpp"
#include "io/pending_file.hpp"

namespace dekko::cli {
namespace {

std::atomic<const char*> doomed_file = nullptr;

void remove_and_end(int signal) {
  if (const char* path = doomed_file) ::unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// Without its folder, as a job may find its input staged somewhere else each time.
Fact fact_of(const std::filesystem::path& input, bool dated) {
  struct stat status {};
  ::stat(input.c_str(), &status);
  std::string value = counted(status.st_size, "byte");
  if (dated) {
    value += fmt::format(" from {:%F %T}.{:09} UTC", fmt::gmtime(status.st_mtim.tv_sec),
                         status.st_mtim.tv_nsec);
  }
  return {"the input " + input.filename().string(), value};
}

std::string option_fact(const std::string& name) { return "the option " + name; }

std::filesystem::path checkpoint_of(const std::filesystem::path& output) {
  return io::name_beside(output, ".resume");
}

}  // namespace

std::optional<std::int64_t> checkpointed_seed(const std::filesystem::path& output) {
  for (const Fact& fact : Checkpoint::facts_in(checkpoint_of(output))) {
    if (fact.name == option_fact("seed")) return io::parse_integer(fact.value);
  }
  return {};
}

std::vector<Fact> facts_of(const Invocation& invocation, const Job& job, bool dated) {
  std::vector<std::filesystem::path> inputs = job.inputs();
  // A folder's time changes when the output is written into it.
  std::erase_if(inputs, [](const auto& input) { return !std::filesystem::is_regular_file(input); });
  std::vector<Fact> facts{{"the version of dekko", DEKKO_VERSION},
                          {"the subcommand", (invocation.context.input.empty() ? "simulate " : "") +
                                                 invocation.command->name()},
                          {"the number of input files", core::to_text(inputs.size())}};
  for (const std::filesystem::path& input : inputs) facts.push_back(fact_of(input, dated));
  for (const Option& option : invocation.command->options()) {
    facts.push_back({option_fact(option.name), option.text()});
  }
  facts.push_back({"the job, as max-memory cuts it,", counted(job.items(), job.item_name())});
  if (!job.method().empty()) facts.push_back({"the method", job.method()});
  return facts;
}

RemoveOnSignal::RemoveOnSignal(const std::filesystem::path& path) : path_(path.string()) {
  doomed_file = path_.c_str();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, remove_and_end) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

RemoveOnSignal::~RemoveOnSignal() { doomed_file = nullptr; }

Output::Output(const Invocation& invocation, Job& job)
    : job_(job),
      saves_checkpoint_(invocation.loop.checkpoint),
      file_(invocation.output),
      checkpoint_(checkpoint_of(invocation.output), facts_of(invocation, job, true)),
      progress_(job.items(), job.item_name(), !invocation.loop.quiet) {
  file_.record(invocation.command->options());
}

std::int64_t Output::resume() {
  // First, as the disk may not hold both.
  io::remove_abandoned_attempts(file_.temporary());
  checkpoint_.replay(job_, [this](ItemRange items, std::unique_ptr<Batch> batch) {
    batch->write(file_);
    merge(items, *batch);
  });
  return checkpoint_.items();
}

void Output::store(ItemRange items, std::unique_ptr<Batch> batch) {
  // The last batch is left out, so that a job of one batch pays nothing.
  std::future<void> saving;
  if (saves_checkpoint_ && items.first + items.count < job_.items()) {
    saving = std::async(std::launch::async, [&] { checkpoint_.save(items, *batch); });
  }
  batch->write(file_);
  // On a thread of its own, as it waits while the disk is busy.
  if (!flushing_.valid() ||
      flushing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    flushing_ = std::async(std::launch::async, io::start_flushing, file_.temporary());
  }
  if (saving.valid()) saving.get();
  merge(items, *batch);
}

void Output::merge(ItemRange items, Batch& batch) {
  batch.merge();
  progress_.show(items.first + items.count);
}

void Output::commit() {
  job_.finish(file_);
  file_.commit();
  checkpoint_.remove();
}

std::string Output::abandon(bool input_is_bad) {
  if (input_is_bad || checkpoint_.items() == 0) {
    if (checkpoint_.is_new()) checkpoint_.remove();
    return {};
  }
  return "; --resume carries on after " + counted(checkpoint_.items(), job_.item_name());
}

}  // namespace dekko::cli
