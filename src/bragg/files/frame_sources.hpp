/// Which dataset of which file holds each frame of a stack.
#pragma once

#include "dekko/bragg/frames.hpp"
#include "formats/hdf5/dataset_reader.hpp"

namespace dekko::io {

class FrameSources {
 public:
  /// The datasets follow one another. Of [frame, channel, row, column], `channel` is read; it may
  /// be unknown if there is only one. `widens` asks for signed pixels of 32 bits, which floats
  /// always become. Needs the Hdf5Lock.
  FrameSources(Datasets& datasets, const std::filesystem::path& master,
               const std::vector<ObjectPlace>& places, std::optional<int> channel, bool widens);

  const Shape& shape() const { return shape_; }
  /// As the pixels are stored, whatever a virtual dataset declares.
  bragg::PixelType stored_type() const { return type_; }
  /// As `read` gives them.
  bragg::PixelType type() const { return widens_ ? bragg::PixelType{} : type_; }
  bool has_floats() const { return has_floats_; }
  /// Whether a virtual dataset declares them wider than that.
  bool is_widened() const { return is_widened_; }
  bool any_packed() const { return !packed_.empty(); }
  /// In memory, before decoding.
  std::int64_t mean_frame_bytes() const;

  struct Location {
    const Dataset* source;
    std::int64_t frame;  ///< Each channel counts as one.
  };
  /// If the frame is one chunk of bitshuffle-LZ4.
  std::optional<Location> packed_at(std::int64_t frame) const;
  /// Unpacks the frames on the host. A part of a frame that no source covers gets a value that is
  /// not valid. Floats are rounded, and NaN gets that value too.
  void read(std::int64_t first, std::int64_t count, std::byte* to);

 private:
  void check_frames(const Dataset& dataset);
  void add_stored(const Dataset& dataset, std::set<const Dataset*>& seen);
  std::size_t part_holding(std::int64_t frame) const;
  /// The index of its first pixel in that part.
  std::int64_t start_of(std::int64_t frame, std::size_t part) const;

  Datasets& datasets_;
  std::vector<const Dataset*> parts_;
  std::vector<std::int64_t> starts_{0};
  std::optional<DatasetReader> reader_;
  std::set<const Dataset*> packed_;
  Shape shape_{0, 0, 0};
  bragg::PixelType type_;
  std::optional<int> channel_;
  std::int64_t channels_ = 1;
  bool widens_, has_floats_ = false, is_widened_ = false;
  double stored_bytes_ = 0, stored_values_ = 0;
};

}  // namespace dekko::io
