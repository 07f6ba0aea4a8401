/// Which dataset of which file holds each frame of a stack.
#pragma once

#include "dekko/bragg/frames.hpp"
#include "formats/hdf5/dataset_reader.hpp"

namespace dekko::io {

class FrameSources {
 public:
  /// The datasets follow one another. Needs the Hdf5Lock.
  FrameSources(Datasets& datasets, const std::filesystem::path& master,
               const std::vector<ObjectPlace>& places);

  const Shape& shape() const { return shape_; }
  /// As the pixels are stored, whatever a virtual dataset declares.
  bragg::PixelType type() const { return type_; }
  /// Whether a virtual dataset declares them wider than that.
  bool is_widened() const { return is_widened_; }
  bool any_packed() const { return !packed_.empty(); }
  /// In memory, before decoding.
  std::int64_t mean_frame_bytes() const;

  struct Location {
    const Dataset* source;
    std::int64_t frame;
  };
  /// If the frame is one chunk of bitshuffle-LZ4.
  std::optional<Location> packed_at(std::int64_t frame) const;
  /// Unpacks the frames on the host. A part of a frame that no source covers gets a value that is
  /// not valid.
  void read(std::int64_t first, std::int64_t count, std::byte* to);

 private:
  void check_frames(const Dataset& dataset);
  void add_stored(const Dataset& dataset, std::set<const Dataset*>& seen);
  std::size_t part_holding(std::int64_t frame) const;

  Datasets& datasets_;
  std::vector<const Dataset*> parts_;
  std::vector<std::int64_t> starts_{0};
  std::optional<DatasetReader> reader_;
  std::set<const Dataset*> packed_;
  Shape shape_{0, 0, 0};
  bragg::PixelType type_;
  bool is_widened_ = false;
  double stored_bytes_ = 0, stored_values_ = 0;
};

}  // namespace dekko::io
