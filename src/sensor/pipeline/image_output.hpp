#pragma once

#include "formats/image/image_writer.hpp"
#include "run/outputs.hpp"

namespace dekko::sensor {

/// The main output as FITS, TIFF or NPY.
class ImageOutput final : public run::FileSink {
 public:
  /// `warnings` must last until the file is closed.
  ImageOutput(const std::filesystem::path& path, io::ImageFormat format,
              std::vector<std::string>& warnings)
      : FileSink("the output", path), writer_(path, format), warnings_(warnings) {}

  void write(const Arrays& batch) override { writer_.write(batch); }
  void record(const std::vector<Option>& options) override { writer_.record(options); }
  std::unique_ptr<io::PendingFile> close() override {
    return writer_.close(heading, input_shape, keywords, warnings_);
  }

  io::ImageHeading heading;
  Shape input_shape{0, 0, 0};
  std::vector<io::Keyword> keywords;

 private:
  io::ImageWriter writer_;
  std::vector<std::string>& warnings_;
};

}  // namespace dekko::sensor
