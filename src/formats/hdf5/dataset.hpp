/// Where a dataset's values lie. Left to itself, HDF5 gives fill values, without a word, for what
/// was never written and for sources that it cannot open, and it keeps all sources open.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "formats/hdf5/filters.hpp"
#include "formats/hdf5/hyperslab.hpp"
#include "formats/hdf5/linked_files.hpp"

namespace dekko::io {

/// A description, which holds no file open.
struct Dataset {
  enum class Layout { compact, contiguous, chunked, mapped };

  /// Of the values of a contiguous dataset, in its own file or in external storage.
  struct Segment {
    std::filesystem::path file;
    std::int64_t offset, bytes;
  };
  struct Mapping {
    Selection here, there;
    const Dataset* source;
  };
  /// Runs of a dataset that is not virtual.
  using Stored = std::vector<std::pair<const Dataset*, std::vector<Run>>>;

  /// Adds where these runs lie to `stored`, or to `unmapped` if they lie nowhere. Throws InputError
  /// if a source ends before them.
  void locate(std::vector<Run> runs, Stored& stored, std::vector<Run>& unmapped) const;
  /// "row 7" or "frame 3", for a message.
  std::string name_of(std::int64_t index) const;

  ObjectPlace place;
  Extents extents;
  std::int64_t size = 0;
  std::string unit;
  /// That of a virtual dataset's sources, or one that holds them all if they differ.
  Handle type;
  bool has_mixed_types = false;
  std::size_t declared_width = 0;
  Layout layout = Layout::compact;

  std::vector<Segment> segments;  ///< None if it was never written.
  Extents chunk;
  std::vector<Filter> filters;
  bool needs_hdf5 = false;        ///< To unpack its chunks.
  std::vector<Mapping> mappings;  ///< Where they overlap, the later one counts.
};

/// Describes each dataset once, and keeps few open. All calls need the Hdf5Lock.
class Datasets {
 public:
  explicit Datasets(LinkedFiles& files) : files_(files) {}

  /// Throws InputError unless all its sources are there.
  const Dataset& at(const ObjectPlace& place) { return at(place, 0); }
  /// Is valid until the next call.
  hid_t open(const Dataset& dataset);

 private:
  /// A mapping whose dataset's extents are not known yet.
  struct Draft {
    Hyperslab here;
    Selection there;
    const Dataset* source;
  };

  const Dataset& at(const ObjectPlace& place, int level);
  void describe_storage(Dataset& dataset, hid_t id, hid_t creation);
  void describe_mappings(Dataset& dataset, hid_t id, hid_t creation, int level);
  void add_drafts(Dataset& dataset, hid_t creation, std::size_t index, int level,
                  std::vector<Draft>& drafts);

  LinkedFiles& files_;
  ObjectPlace outermost_;  ///< Of those that are being described.
  std::deque<Dataset> all_;
  std::map<std::pair<std::string, std::string>, const Dataset*> by_place_;
  std::deque<std::pair<const Dataset*, Handle>> open_;
};

}  // namespace dekko::io
