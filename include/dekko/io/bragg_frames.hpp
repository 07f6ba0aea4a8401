/// A detector's frames in HDF5: NXmx, or a plain stack. Bad files throw InputError, naming the file
/// and the place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "dekko/bragg/columns.hpp"
#include "dekko/bragg/frames.hpp"

namespace dekko::io {

/// The pixels of an NXdetector_module.
struct DetectorModule {
  std::string name;
  std::int64_t left, top, columns, rows;
};

/// What a file of frames says of the sensor.
struct SensorLayer {
  std::string material = {};
  double thickness = 0;  ///< mm; 0 if it is not given, and NaN if its unit is unknown.
};

class FrameFile {
 public:
  /// Checks that every linked and virtual source is there.
  explicit FrameFile(const std::filesystem::path& path);
  ~FrameFile();
  FrameFile(const FrameFile&) = delete;
  FrameFile& operator=(const FrameFile&) = delete;

  const Shape& shape() const;
  bragg::PixelType type() const;
  /// Whether the pixels are stored as floats, which `read` rounds.
  bool has_floats() const;
  /// With the file's masks, valid range and gain. `read` applies a mask that differs by frame.
  bragg::Detector detector();
  std::vector<DetectorModule> modules();
  SensorLayer sensor();
  /// Above it, pixels are markers, whatever a geometry file trusts.
  std::int64_t highest_count() const;
  /// Adds the bad pixels of `/mask` in another file.
  void add_mask(const std::filesystem::path& path, bragg::Detector& detector);
  /// Every file that has been opened.
  std::vector<std::filesystem::path> files() const;
  /// What `read` holds for a frame, on average.
  std::int64_t stored_frame_bytes() const;
  /// Whether `read` leaves pieces to decode.
  bool in_pieces() const;

  /// Reads frame first + i for each i that is `wanted`. Bitshuffle-LZ4 chunks stay packed, and
  /// `threads` read them side by side. Reuses the memory of `frames`.
  void read(int first, const std::vector<bool>& wanted, bragg::StoredFrames& frames,
            int threads = 1);
  /// The same into `pieces`, and into the memory that room(bytes) gives.
  bragg::StoredView read(int first, const std::vector<bool>& wanted,
                         const std::function<std::byte*(std::int64_t)>& room,
                         std::vector<bragg::Piece>& pieces, int threads = 1);

  /// Of datasets that seem to be misnamed, among those that have been looked for.
  std::vector<std::string> warnings() const;

  /// Whether the file has a table `/predictions`, with an event for each frame.
  bool has_predictions();
  std::int64_t predictions_on(int frame);
  /// As stills, with an event for each frame.
  void read_predictions(int first, int count, HostTable<bragg::Predictions>& rows,
                        HostTable<bragg::Setups>& setups);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Adds the bad pixels of the file's `/mask`, and returns every file that it has opened.
std::vector<std::filesystem::path> add_mask_file(const std::filesystem::path& path,
                                                 bragg::Detector& detector);

/// A bitshuffle-LZ4 chunk of `pixels`, narrowed to `type`, in blocks of `block_bytes`.
std::vector<std::byte> pack_chunk(const std::vector<std::int32_t>& pixels, bragg::PixelType type,
                                  int block_bytes = 8192);

}  // namespace dekko::io
