#include "run/event_pipeline.hpp"

#include "core/units.hpp"
#include "formats/event_files.hpp"
#include "formats/output_paths.hpp"
#include "run/outputs.hpp"

namespace dekko::run {
namespace {

const std::array<std::string, 3> event_labels{"number", "run", "entry"};

}  // namespace

TableInfo event_table(TableInfo::Use use, std::string heading) {
  const auto field = [](const std::string& name, std::string_view help) {
    return Field{name, NumberType::of<std::int64_t>(), {name, Presence::optional, "", help}};
  };
  return {use,
          "events",
          {field(event_labels[0], "The event's number, from the input"),
           field(event_labels[1], "The number of its run, likewise"),
           field(event_labels[2], "Its first entry in its ROOT or Parquet file")},
          std::move(heading),
          "One row for each event."};
}

EventFile::EventFile(const std::filesystem::path& path, Units units)
    : name_(path.string()), units_(std::move(units)) {
  if (io::Hdf5Reader::is_hdf5(path)) hdf5_.emplace(path);
}

std::vector<std::string> EventFile::listed_labels() const {
  std::vector<std::string> names;
  for (const std::string& label : event_labels) {
    const std::string name = "events/" + label;
    if (hdf5_ && hdf5_->has("/" + name) && hdf5_->length("/" + name) == items())
      names.push_back(name);
  }
  return names;
}

Arrays EventFile::schema() {
  Arrays all = own_schema();
  for (const std::string& name : listed_labels()) all.add(Array{name});
  return all;
}

Arrays EventFile::read(const Selection& selection) {
  Arrays in = read_events(selection);
  if (!hdf5_) {
    for (Array& array : in) array = in_unit(array, units_.spelled(array.unit), array.unit);
    return in;
  }
  for (const std::string& name : listed_labels()) {
    if (in.find(name) != nullptr) continue;
    in.add(
        Array::of(name, hdf5_->integers("/" + name, selection.items.first, selection.items.count)));
  }
  return in;
}

Units EventPipeline::units() const {
  Units units{units_.energy_unit.value_or(""), units_.length_unit.value_or("")};
  units.check();
  return units;
}

std::vector<Option> EventPipeline::input_options() {
  return options_of(range_, tree_options_, units_);
}

ItemRange EventPipeline::chosen_events() const {
  const std::int64_t first = range_.first_event.value_or(0), all = source().items();
  if (first + range_.events.value_or(0) > all) {
    core::refuse(source().origin(all).prefix(), "has only ", all, " events");
  }
  return setting().part_of({first, range_.events.value_or(all - first)});
}

std::vector<Selection> EventPipeline::parted_for_survey(const Selection& model,
                                                        std::int64_t row_bytes) const {
  const std::int64_t most_rows = setting().max_memory / row_bytes;
  const std::int64_t ample_rows = std::min<std::int64_t>(most_rows / 4, 1 << 20);
  std::vector<Selection> pieces;
  for (std::int64_t event = 0; event < source().items();) {
    const Origin origin = source().origin(event);
    ItemRange& piece = pieces.emplace_back(model).items = {event, 0};
    const std::int64_t end = std::min(origin.items.end(), source().items());
    for (std::int64_t rows = 0; event < end && rows <= ample_rows; ++event, ++piece.count) {
      const std::int64_t own = source().rows_of(event)[0];
      if (own > 4 * most_rows) {
        throw MemoryLimitError(core::concat(origin.prefix(), "event ", event - origin.items.first,
                                            " has ", own, " rows"));
      }
      rows += own + 1;
    }
  }
  return pieces;
}

Trees& EventPipeline::trees_for(const std::filesystem::path& path) const {
  if (setting().trees != nullptr) return *setting().trees;
  io::refuse_other_formats(path);
  core::refuse(path.string(), ": only the Python package can read or write this file");
}

std::unique_ptr<Source> EventPipeline::open_file(const std::filesystem::path& path) {
  check_options();
  if (!io::tree_format_of(path).empty()) return trees_for(path).open(path);
  std::unique_ptr<Source> file = open_events(path);
  for (const Option& option : tree_options_.describe()) {
    if (option.get().empty()) continue;
    core::refuse(path.string(), ": is no ROOT or Parquet file, so the option ", option.name,
                 " does not apply");
  }
  return file;
}

std::unique_ptr<FileSink> EventPipeline::open_output(const std::filesystem::path& path) {
  return io::names_a_tree(path) ? trees_for(path).create(path) : nullptr;
}

Arrays EventPipeline::whole_input() {
  const ItemRange events = chosen_events();
  Arrays all = fixed_input();
  all.add(source().read({events}));
  return all;
}

}  // namespace dekko::run
