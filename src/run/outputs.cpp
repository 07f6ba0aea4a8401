#include "run/outputs.hpp"

#include <algorithm>

#include "core/near_names.hpp"
#include "formats/output_paths.hpp"
#include "run/tables.hpp"

namespace dekko::run {
namespace {

/// Whether an entry of the option columns means this column, or image.
bool means(std::string_view entry, const Array& array) {
  if (entry.starts_with('/')) entry.remove_prefix(1);
  return entry == array.name || entry == array.group() || entry == array.column();
}

void check_names(const std::vector<std::string>& entries, const std::vector<TableInfo>& tables) {
  Arrays known;
  std::vector<std::string> names;
  for (const TableInfo& table : tables) {
    if (table.use != TableInfo::Use::output) continue;
    const std::string group = table.group.empty() ? "" : table.group + "/";
    if (table.has_offsets) known.add(Array{group + "offsets"});
    for (const Field& field : table.fields) {
      known.add(Array{group + field.name});
      names.insert(names.end(), {group + field.name, field.name, table.group});
    }
  }
  std::erase(names, "");
  for (const std::string& entry : entries) {
    const auto is_meant = [&](const Array& array) { return means(entry, array); };
    if (!entry.empty() && std::ranges::any_of(known, is_meant)) continue;
    core::refuse("columns: the output has no ", core::quote(entry), io::suggestion(entry, names));
  }
}

}  // namespace

void spare_inputs(const std::string& role, const std::filesystem::path& output,
                  const std::vector<std::filesystem::path>& inputs) {
  std::error_code missing;
  if (!std::filesystem::exists(output, missing)) return;
  for (const std::filesystem::path& input : inputs) {
    if (std::filesystem::equivalent(input, output, missing)) {
      core::refuse(output.string(), ": ", role, " would replace the input ", input.string());
    }
  }
}

Outputs::Outputs(Pipeline& pipeline, const RunOptions& options, std::vector<Sink*> sinks)
    : pipeline_(pipeline),
      options_(options),
      sinks_(std::move(sinks)),
      side_outputs_(pipeline.side_outputs()),
      unmet_(options.columns.begin(), options.columns.end()) {
  if (!options.columns.empty()) check_names(options.columns, pipeline.known_tables());
  for (const FileSink* side : side_outputs_) {
    if (!options.output.empty() && io::is_same_file(side->path, options.output)) {
      core::refuse(side->path.string(), ": ", side->role, " would replace the output");
    }
    const io::PendingFile trial(side->path);
  }
  if (options.output.empty()) return;
  other_format_ = pipeline.open_output(options.output);
  if (other_format_) {
    sinks_.push_back(other_format_.get());
  } else if (const std::string_view format = io::format_named_by(options.output); !format.empty()) {
    core::refuse(options.output.string(), ": ", pipeline.name(), " does not write ", format,
                 " as its output; give it the ending .h5");
  } else {
    file_.emplace(options.output, options.compress ? host_threads() : 0);
  }
}

void Outputs::spare(const std::vector<std::filesystem::path>& inputs) const {
  if (!options_.output.empty()) spare_inputs("the output", options_.output, inputs);
  for (const FileSink* side : side_outputs_) spare_inputs(side->role, side->path, inputs);
}

bool Outputs::take_gpu_arrays() const {
  return !file_ && std::ranges::all_of(sinks_, &Sink::takes_gpu_arrays);
}

void Outputs::remove_abandoned_attempts() const {
  io::remove_abandoned_attempts(options_.output);
  for (const FileSink* side : side_outputs_) io::remove_abandoned_attempts(side->path);
}

Arrays Outputs::chosen(const Arrays& batch) {
  if (options_.columns.empty()) return batch;
  std::set<std::string_view> tables;
  const auto is_chosen = [&](const Array& array) {
    bool found = false;
    for (const std::string& entry : options_.columns) {
      if (!means(entry, array)) continue;
      found = true;
      unmet_.erase(entry);
    }
    return found;
  };
  for (const Array& array : batch) {
    if (!array.is_attribute() && is_chosen(array)) tables.insert(array.group());
  }
  Arrays kept;
  for (const Array& array : batch) {
    if (array.is_attribute() || is_chosen(array) ||
        (array.is_offsets() && tables.contains(array.group()))) {
      kept.add(array);
    }
  }
  return kept;
}

void Outputs::check_columns(const Arrays& batch) {
  std::map<std::string_view, std::set<std::string_view>> filled;
  for (const Array& array : batch) {
    if (array.is_attribute()) continue;
    tables_.emplace(array.group().empty() ? array.name : array.group());
    if (array.shape.size() == 1 && array.size() > 0 && !array.is_offsets() &&
        !array.group().empty()) {
      filled[array.group()].insert(array.column());
    }
  }
  for (const auto& [group, columns] : filled) {
    const std::string now = core::join(columns, ", ");
    const std::string& first = columns_.emplace(group, now).first->second;
    if (now == first) continue;
    core::refuse("/", group, ": the input gives the columns ", now, ", but before it gave ", first);
  }
}

void Outputs::write(const Arrays& batch, const Arrays& kept) {
  if (batch.empty()) return;
  for (FileSink* side : side_outputs_) side->write(batch);
  check_columns(kept);
  for (Sink* sink : sinks_) sink->write(kept);
  if (!file_) return;
  Arrays datasets;
  for (const Array& array : kept) (array.is_attribute() ? attributes_ : datasets).add(array);
  file_->write(datasets);
  // On a thread of its own, as it waits while the disk is busy.
  if (!flushing_.valid() ||
      flushing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    flushing_ = std::async(std::launch::async, io::start_flushing, file_->temporary());
  }
}

void Outputs::end_source() {
  if (!first_tables_) first_tables_ = tables_;
  if (tables_ != *first_tables_) {
    core::refuse("the input gives ", core::join(tables_, ", "), ", but before it gave ",
                 core::join(*first_tables_, ", "));
  }
  tables_.clear();
}

void Outputs::commit(Notes& notes) {
  for (const std::string& entry : unmet_) {
    notes.warnings.push_back("columns: this input and these options give no " + entry);
  }
  std::vector<std::unique_ptr<io::PendingFile>> files;
  files.reserve(side_outputs_.size() + 1);
  for (FileSink* side : side_outputs_) files.push_back(side->close());
  if (other_format_) {
    std::vector<Option> in_force = pipeline_.options_in_force();
    std::optional<std::string> part = options_.part;
    detail::add_option(in_force, part, "part", "", valid::any, "");
    other_format_->record(in_force);
    files.push_back(other_format_->close());
  } else if (file_) {
    file_->record(pipeline_.options_in_force());
    if (options_.part) attributes_.add(Array::of_texts("@part", {*options_.part}));
    for (const Array& attribute : attributes_) {
      const std::string object(attribute.group());
      if (options_.columns.empty() || object.empty() ||
          (first_tables_ && first_tables_->contains(object))) {
        file_->write(attribute);
      }
    }
    // Last, as whoever waits for the main output may then take the others.
    files.push_back(file_->close());
  }
  if (!files.empty()) io::PendingFile::commit_together(files);
}

}  // namespace dekko::run
