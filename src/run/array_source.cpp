#include "run/array_source.hpp"

#include <algorithm>

#include "core/near_names.hpp"
#include "run/event_column.hpp"
#include "run/tables.hpp"

namespace dekko::run {
namespace {

using core::refuse;
using Use = TableInfo::Use;

Array as_mask(const Array& array) {
  Array host = on_host(array);
  if (host.type == NumberType::of<std::uint8_t>()) return host;
  const Array reals = converted(host, NumberType::of<double>());
  std::vector<std::uint8_t> mask(reals.size());
  std::ranges::transform(reals.span<double>(), mask.begin(), [](double v) { return v != 0; });
  return Array::of(array.name, std::move(mask), array.shape);
}

Array as_field(const Array& array, const Field& field) {
  NumberType type = field.type;
  if (type == text_type && array.type != type) refuse("/", array.name, ": must hold strings");
  if (type.kind == 'b') return as_mask(array);
  if (type == NumberType{'f', 0}) {
    type.bytes = array.type.bytes <= (array.type.kind == 'f' ? 4 : 2) ? 4 : 8;
  } else if (type == NumberType{'i', 0}) {
    if (array.type.kind == 'f') refuse("/", array.name, ": pixels must be integers, not floats");
    type = {array.type.kind == 'u' ? 'u' : 'i', std::clamp(array.type.bytes, 1, 4)};
  }
  return in_unit(converted(array, type), array.unit.empty() ? field.unlabelled : array.unit,
                 field.info.unit);
}

void require_column(const Array& array) {
  if (array.shape.size() == 1) return;
  refuse("/", array.name, ": must have 1 dimension, but has ", array.shape.size());
}

std::vector<std::string> columns_of(const Arrays& arrays, const std::string& group) {
  std::vector<std::string> names;
  for (const Array& array : arrays) {
    if (array.group() == group) names.emplace_back(array.column());
  }
  return names;
}

Array band_of(const Array& image, ItemRange rows) {
  const Shape shape = image.stack();
  if (shape.rows == 1 || (rows.first == 0 && rows.count >= shape.rows)) return image;
  const Array host = on_host(image);
  Array band = host;
  band.shape.end()[-2] = rows.count;
  std::byte* next = allocate(band);
  const std::int64_t row_bytes = shape.columns * image.type.bytes;
  for (std::int64_t frame = 0; frame < shape.frames; ++frame) {
    const std::int64_t first = (frame * shape.rows + rows.first) * row_bytes;
    next =
        std::copy_n(static_cast<const std::byte*>(host.data) + first, rows.count * row_bytes, next);
  }
  return band;
}

}  // namespace

ArraySource::ArraySource(Arrays arrays, const std::vector<TableInfo>& tables)
    : given_(std::move(arrays)) {
  std::vector<std::string> known;
  for (const TableInfo& table : tables) {
    if (table.use == Use::output) continue;
    if (table.group.empty()) {
      take_images(table);
      for (const Field& field : table.fields) {
        if (table.use != Use::frames) known.push_back(field.name);
      }
    } else {
      take_table(table);
      known.push_back(table.group);
    }
  }
  std::vector<std::string> entries;
  for (const Array& array : given_) {
    const std::string_view entry = array.group().empty() ? array.name : array.group();
    if (entries.empty() || entries.back() != entry) entries.emplace_back(entry);
  }
  append(warnings_, io::near_name_warnings("", entries, known));
  if (tables_.empty()) return;
  items_ = std::max<std::int64_t>(tables_[0].offsets.size() - 1, 0);
  // A part of the events that were read no longer matches their list.
  const Array* const listed = given_.find("events/number");
  if (!numbers_ && listed != nullptr && listed->size() == items_) {
    numbers_ = values_of<std::int64_t>(converted(*listed, NumberType::of<std::int64_t>()));
  }
}

void ArraySource::take_images(const TableInfo& images) {
  for (const Field& field : images.fields) {
    const Array* const given = given_.find(field.name);
    if (given == nullptr) continue;
    const Array& image = given_.add(as_field(*given, field));
    if (images.use == Use::frames) items_ = std::max(items_, frames_.add(image).stack().frames);
  }
}

void ArraySource::take_table(const TableInfo& table) {
  const std::string group = table.group + "/";
  if (given_.find(table.group) != nullptr)
    refuse("/", table.group, ": must be a mapping of columns");
  std::vector<std::string> others = columns_of(given_, table.group);
  if (others.empty() && !(table.use == Use::events && tables_.empty())) return;
  if (table.spellings != nullptr) {
    for (const auto& [column, name] : table.spellings(others, "/" + table.group)) {
      if (std::ranges::count(others, column) > 0) continue;
      std::ranges::find(given_, group + name, &Array::name)->name = core::concat(group, column);
    }
    others = columns_of(given_, table.group);
  }
  const std::vector<std::string> present = others;
  std::vector<std::string> known{"offsets"};
  std::int64_t rows = -1;
  for (const Field& field : table.fields) {
    known.push_back(field.name);
    if (std::erase(others, field.name) == 0) continue;
    const Array& column = given_.add(as_field(given_.at(group + field.name), field));
    require_column(column);
    const bool is_absent = column.size() == 0 && field.info.presence == Presence::optional;
    if (column.type == text_type || is_absent) continue;
    if (rows >= 0 && column.size() != rows) {
      refuse("/", column.name, ": has ", column.size(), " rows, but the columns before it have ",
             rows);
    }
    rows = column.size();
  }
  rows = std::max<std::int64_t>(rows, 0);
  if (std::erase(others, "offsets") > 0 && table.has_offsets) {
    require_column(
        given_.add(converted(given_.at(group + "offsets"), NumberType::of<std::int64_t>())));
  }
  if (!others.empty()) append(warnings_, io::near_name_warnings("/" + table.group, present, known));
  if (table.use == Use::events) return find_events(table, rows, others);
  if (table.has_offsets && given_.find(group + "offsets") == nullptr) {
    given_.add(Array::of<std::int64_t>(group + "offsets", {0, rows}));
  }
}

void ArraySource::find_events(const TableInfo& table, std::int64_t rows,
                              const std::vector<std::string>& others) {
  const std::string group = table.group + "/";
  const bool is_first = tables_.empty();
  EventTable& found = tables_.emplace_back(
      EventTable{table.group, rows, {}, Array::of<std::int64_t>(group + "offsets", {0, rows})});
  for (const Field& field : table.fields) {
    if (const Array* const column = given_.find(group + field.name)) found.columns.add(*column);
  }
  const std::optional<EventColumn> column =
      EventColumn::take_from(given_, table.group, others, rows);
  const Array* const offsets = given_.find(group + "offsets");
  if (offsets != nullptr || !column) {
    if (offsets != nullptr) found.offsets = *offsets;
    if (is_split_ && numbers_ && !std::ranges::is_sorted(*numbers_)) {
      refuse("/", table.group, ": needs an event column in place of offsets, as the events of /",
             tables_[0].group, " are out of order");
    }
    if (column && is_first) numbers_ = column->numbers_under(offsets_of(found));
    return;
  }
  if (is_first) numbers_ = column->numbers(warnings_);
  is_split_ |= is_first;
  if (!is_split_ || !numbers_) {
    refuse("/", table.group, ": needs offsets, as /", tables_[0].group, " does not go by number");
  }
  found.offsets = given_.add(Array::of(group + "offsets", column->sort(found.columns, *numbers_)));
  found.rows = found.offsets.span<std::int64_t>().back();
}

const std::vector<std::int64_t>& ArraySource::offsets_of(EventTable& table) {
  if (!table.checked_offsets.empty()) return table.checked_offsets;
  std::vector<std::int64_t> offsets = values_of<std::int64_t>(table.offsets);
  if (offsets.empty() || offsets[0] != 0 || offsets.back() != table.rows ||
      !std::ranges::is_sorted(offsets)) {
    refuse("/", table.group, "/offsets must rise from 0 to the number of rows, ", table.rows);
  }
  if (table.offsets.size() != tables_[0].offsets.size()) {
    refuse("/", table.group, "/offsets: has ", offsets.size() - 1, " events, but /",
           tables_[0].group, " has ", tables_[0].offsets.size() - 1);
  }
  return table.checked_offsets = std::move(offsets);
}

std::array<std::int64_t, 2> ArraySource::rows_of(std::int64_t item) {
  std::array<std::int64_t, 2> rows{};
  for (std::size_t i = 0; i < std::min(rows.size(), tables_.size()); ++i) {
    const std::vector<std::int64_t>& offsets = offsets_of(tables_[i]);
    rows[i] = offsets[item + 1] - offsets[item];
  }
  return rows;
}

Arrays ArraySource::read(const Selection& selection) {
  const ItemRange items = selection.items;
  Arrays out;
  for (const Array& image : frames_) {
    if (!selection.only.empty() && image.name != selection.only) continue;
    out.add(band_of(image.stack().frames > 1 ? sliced(image, items) : image, selection.rows));
  }
  if (!selection.only.empty()) {
    out.add(given_.under(selection.only + "/"), selection.only + "/");
    return out;
  }
  for (EventTable& table : tables_) {
    if (items.count == items_) {
      out.add(table.columns);
      out.add(table.offsets);
      continue;
    }
    const auto ends = std::span(offsets_of(table)).subspan(items.first, items.count + 1);
    for (const Array& column : table.columns) {
      if (column.size() < table.rows) continue;
      out.add(sliced(column, {ends.front(), ends.back() - ends.front()}));
    }
    std::vector<std::int64_t> offsets(ends.begin(), ends.end());
    for (std::int64_t& offset : offsets) offset -= ends.front();
    out.add(Array::of(table.offsets.name, std::move(offsets)));
  }
  if (numbers_) out.add(sliced(Array::over<std::int64_t>("events/number", *numbers_), items));
  for (const char* const name : {"events/run", "events/entry"}) {
    const Array* const label = tables_.empty() || is_split_ ? nullptr : given_.find(name);
    if (label != nullptr && label->size() == items_) out.add(sliced(*label, items));
  }
  return out;
}

void ArraySource::keep_frames() {
  given_ = {};
  for (Array& image : frames_) image = owned(image);
}

bool ArraySource::is_resident() const {
  const auto has_one = [](const Arrays& arrays) {
    return std::ranges::any_of(arrays, &Array::on_gpu);
  };
  return has_one(frames_) || std::ranges::any_of(tables_, has_one, &EventTable::columns);
}

}  // namespace dekko::run
