#include "cli/output.hpp"

#include "formats/text/numbers.hpp"

namespace dekko::cli {

std::optional<std::int64_t> checkpointed_seed(const std::filesystem::path& output) {
  for (const Fact& fact : Checkpoint::facts_beside(output)) {
    if (fact.name == option_fact("seed")) return io::parse_integer(fact.value);
  }
  return {};
}

Output::Output(const Invocation& invocation, Job& job)
    : job_(job),
      path_(invocation.output),
      saves_checkpoint_(invocation.loop.checkpoint),
      file_(path_),
      checkpoint_(path_,
                  [&invocation, &job, inputs = job.inputs()] {
                    return facts_of(invocation, job, inputs, Evidence::strict);
                  }),
      progress_(job.items(), job.item_name(), !invocation.loop.quiet) {
  file_.record(invocation.command->options());
}

std::int64_t Output::resume() {
  // First, as the disk may not hold both.
  io::remove_abandoned_attempts(path_);
  for (const SideOutput& side : job_.side_outputs()) io::remove_abandoned_attempts(side.path);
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
  std::vector<std::unique_ptr<io::PendingFile>> files;
  for (const SideOutput& side : job_.side_outputs()) files.push_back(side.write());
  // Last, as whoever waits for the main output may then take the others.
  files.push_back(file_.close());
  io::PendingFile::commit_together(files);
  checkpoint_.remove();
}

std::optional<std::string> Output::abandon() {
  if (checkpoint_.items() > 0) return counted(checkpoint_.items(), job_.item_name());
  if (checkpoint_.is_new()) checkpoint_.remove();
  return {};
}

}  // namespace dekko::cli
