#include "run/joined_source.hpp"

#include <algorithm>

#include "run/tables.hpp"

namespace dekko::run {
namespace {

bool counts_items(const Array& array) { return array.shape.size() % 2 == 1; }

}  // namespace

void JoinedSource::append(Open open) {
  close();
  open_ = open();
  open_part_ = parts_.size();
  if (parts_.empty()) schema_ = open_->schema();
  const ItemRange range{parts_.empty() ? 0 : items(), open_->items()};
  parts_.push_back({std::move(open), {open_->origin(0).name, range}});
}

void JoinedSource::append_file(Open open) {
  append(std::move(open));
  Traits traits;
  for (const Array& array : open_->schema()) {
    const std::span<const std::int64_t> shape = array.shape;
    traits[array.name] = core::concat(shape.size(), ":",
                                      core::join(shape.subspan(counts_items(array) ? 1 : 0), ","));
  }
  for (const Array& array : open_->fixed()) {
    const std::string_view bytes(static_cast<const char*>(array.data), array.bytes());
    traits[array.name] = core::to_text(std::hash<std::string_view>()(bytes));
  }
  if (parts_.size() == 1) traits_ = traits;
  const auto [own, first] = std::ranges::mismatch(traits, traits_);
  if (own != traits.end() || first != traits_.end()) {
    const bool lacks = own == traits.end() || (first != traits_.end() && first->first < own->first);
    const std::string& name = lacks ? first->first : own->first;
    core::refuse(parts_.back().origin.prefix(), "/", name, ": ",
                 lacks                    ? "is missing, unlike in "
                 : traits_.contains(name) ? "differs from that of "
                                          : "is missing in ",
                 parts_[0].origin.name, "; give each kind of input a run of its own");
  }
  for (const std::filesystem::path& file : open_->files()) {
    if (listed_.insert(file).second) files_.push_back(file);
  }
}

void JoinedSource::drop_before(std::int64_t item) {
  for (; first_kept_ < holding(item); ++first_kept_) parts_[first_kept_].open = {};
}

Origin JoinedSource::origin(std::int64_t item) const {
  const std::size_t part = holding(item);
  Origin found = parts_[part].origin;
  // A plan may have more items than its source, as when one image gives many frames.
  if (part + 1 == parts_.size()) found.items.count = Origin{}.items.count - found.items.first;
  return found;
}

Arrays JoinedSource::schema() {
  Arrays schema = schema_;
  for (Array& array : schema) {
    if (parts_.size() > 1 && counts_items(array)) array.shape[0] = items();
  }
  return schema;
}

std::array<std::int64_t, 2> JoinedSource::rows_of(std::int64_t item) {
  const std::size_t part = holding(item);
  return opened(part).rows_of(item - parts_[part].origin.items.first);
}

Arrays JoinedSource::read(const Selection& selection) {
  const std::size_t part = holding(selection.items.first);
  Selection own = selection;
  own.items.first -= parts_[part].origin.items.first;
  return opened(part).read(own);
}

std::vector<std::string> JoinedSource::warnings() const {
  std::vector<std::string> all = warnings_;
  if (open_) run::append(all, open_->warnings());
  return all;
}

std::size_t JoinedSource::holding(std::int64_t item) const {
  return std::partition_point(parts_.begin(), parts_.end() - 1,
                              [&](const Part& part) { return part.origin.items.end() <= item; }) -
         parts_.begin();
}

Source& JoinedSource::opened(std::size_t part) {
  if (open_ && open_part_ == part) return *open_;
  close();
  open_ = parts_[part].open();
  open_part_ = part;
  if (open_->items() != parts_[part].origin.items.count) {
    core::refuse(parts_[part].origin.prefix(), "has changed during the run");
  }
  return *open_;
}

void JoinedSource::close() {
  if (open_) run::append(warnings_, open_->warnings());
  open_.reset();
}

}  // namespace dekko::run
