/// Which dataset of which file holds each frame of a stack.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "dekko/bragg/frames.hpp"
#include "formats/hdf5/linked_files.hpp"

namespace dekko::io {

/// `count` runs of `length` frames, `stride` apart.
struct FrameSelection {
  std::int64_t start, stride, count, length;

  std::int64_t nth(std::int64_t n) const { return start + n / length * stride + n % length; }
  /// The n whose frame this is, or -1.
  std::int64_t rank_of(std::int64_t frame) const {
    const std::int64_t run = (frame - start) / stride, within = (frame - start) % stride;
    return frame >= start && run < count && within < length ? run * length + within : -1;
  }
};

struct FrameSource {
  struct Mapping {
    FrameSelection here, there;
    const FrameSource* source;
  };

  ObjectPlace place;
  std::int64_t frames = 0;
  bool is_packed = false;  ///< By bitshuffle and LZ4, a frame to a chunk.
  bool is_mapped = false;  ///< Its frames are whole frames of other sources.
  std::vector<Mapping> mappings = {};
};

/// All calls need the Hdf5Lock.
class FrameSources {
 public:
  /// The datasets follow one another.
  FrameSources(LinkedFiles& files, const std::filesystem::path& master,
               const std::vector<ObjectPlace>& datasets);

  const Shape& shape() const { return shape_; }
  bragg::PixelType type() const { return type_; }
  bool any_packed() const { return any_packed_; }
  /// In memory, before decoding.
  std::int64_t mean_frame_bytes() const;

  struct Location {
    const FrameSource* source;
    std::int64_t frame;
  };
  /// Throws InputError if no source has the frame.
  Location locate(std::int64_t frame) const;

 private:
  const FrameSource& add(const ObjectPlace& place, int depth);
  void check_frames(FrameSource& source, hid_t dataset);
  void map(FrameSource& source, hid_t creation, int depth);

  LinkedFiles& files_;
  std::deque<FrameSource> sources_;
  FrameSource joined_;
  Shape shape_{0, 0, 0};
  bragg::PixelType type_;
  bool any_packed_ = false;
  double stored_bytes_ = 0, stored_frames_ = 0;
};

}  // namespace dekko::io
