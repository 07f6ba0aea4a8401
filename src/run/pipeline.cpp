#include "dekko/run/pipeline.hpp"

#include "formats/text/option_text.hpp"
#include "run/array_source.hpp"
#include "run/joined_source.hpp"
#include "run/outputs.hpp"
#include "run/tables.hpp"

namespace dekko {

// areas.inc has DEKKO_AREA(NAME) for each word of CMake's DEKKO_AREAS.
#define DEKKO_AREA(name)                       \
  namespace name {                             \
  std::unique_ptr<run::Pipeline> algorithm();  \
  std::unique_ptr<run::Pipeline> simulation(); \
  }
#include "areas.inc"
#undef DEKKO_AREA

namespace run {

std::vector<Area> areas() {
  std::vector<Area> all;
#define DEKKO_AREA(name) all.push_back({name::algorithm(), name::simulation()});
#include "areas.inc"
#undef DEKKO_AREA
  return all;
}

std::unique_ptr<Pipeline> pipeline(const std::string& name) {
  std::vector<std::string> names;
  for (Area& area : areas()) {
    for (std::unique_ptr<Pipeline>* one : {&area.algorithm, &area.simulator}) {
      if (names.emplace_back((*one)->name()) == name) return std::move(*one);
    }
  }
  core::refuse("there is no pipeline ", core::quote(name), "; choose from ",
               core::join(names, ", "));
}

void Pipeline::set(const std::string& name, const OptionValue& value) {
  io::option_named(name, options()).set(value);
  mark_given(name);
}

void Pipeline::mark_given(const std::string& name) {
  given_.insert(name);
  tables_.clear();
  is_set_up_ = false;
}

const std::vector<TableInfo>& Pipeline::known_tables() {
  if (!tables_.empty()) return tables_;
  const Units given = units();
  tables_ = tables();
  for (TableInfo& table : tables_) {
    for (Field& field : table.fields) field.unlabelled = given.spelled(field.info.unit);
  }
  return tables_;
}

std::unique_ptr<Source> Pipeline::open(const std::vector<std::filesystem::path>& inputs,
                                       const Setting& setting) {
  setting_ = setting;
  if (inputs.empty()) return std::make_unique<ArraySource>(Arrays{}, known_tables());
  if (inputs.size() == 1) return open_file(inputs[0]);
  auto all = std::make_unique<JoinedSource>();
  for (const std::filesystem::path& path : inputs) {
    all->append_file([this, path] { return open_file(path); });
  }
  return all;
}

std::unique_ptr<Source> Pipeline::open_file(const std::filesystem::path& /*path*/) {
  core::refuse(name(), " takes no input");
}

std::unique_ptr<FileSink> Pipeline::open_output(const std::filesystem::path& /*path*/) {
  return nullptr;
}

void Pipeline::set_up_from(Source& source, const Setting& setting) {
  source_ = &source;
  setting_ = setting;
  if (!is_set_up_) set_up();
  is_set_up_ = true;
}

Plan Pipeline::start(Source& source, const Setting& setting) {
  set_up_from(source, setting);
  const std::vector<Selection> selections = surveyed();
  for (const Selection& selection : selections) {
    const Plan whole{{0, selections.back().items.end()}, "surveyed item"};
    if (setting.progress && selection.items.first < whole.items.count) {
      setting.progress(selection.items.first, whole);
    }
    survey(source.read(selection));
  }
  return plan();
}

Arrays Pipeline::input_of(Source& source, const Setting& setting, std::optional<ItemRange> frames) {
  source_ = &source;
  setting_ = setting;
  if (!frames) return whole_input();
  const std::int64_t rest = source.items() - frames->first;
  if (frames->first < 0 || std::max<std::int64_t>(frames->count, 1) > rest) {
    core::refuse(source.origin(0).prefix(), "has only ", source.items(), " frames");
  }
  return frames_of_input({frames->first, frames->count > 0 ? frames->count : rest});
}

Arrays Pipeline::replicate(const Arrays& in, std::int64_t copies) {
  return joined(std::vector(copies, in));
}

}  // namespace run
}  // namespace dekko
