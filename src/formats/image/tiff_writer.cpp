/// TIFF with a page for each frame. ImageJ needs the frames in one block, without the directories
/// that libtiff would put between them.
#include <tiff.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "formats/image/image_writer.hpp"

namespace dekko::io {
namespace {

using core::concat;

/// The lengths of T, Z and C, and their order from the slowest.
struct NamedAxes {
  explicit NamedAxes(const ImageContent& content) {
    const ImageHeading& heading = content.heading;
    constexpr std::array<const char*, 4> usual{"", "T", "TC", "TZC"};
    if (heading.axes.size() >= usual.size()) {
      lengths[0] = content.image->shape.frames;
      return;
    }
    order = heading.axis_names.empty() ? usual[heading.axes.size()] : heading.axis_names;
    for (std::size_t i = 0; i < order.size(); ++i) {
      lengths[all.find(order[i])] = heading.axes[i];
    }
  }

  static constexpr std::string_view all = "TZC";
  std::array<std::int64_t, 3> lengths{1, 1, 1};
  std::string order;
};

std::string imagej_description(const ImageContent& content) {
  const ImageHeading& heading = content.heading;
  const std::int64_t frames = content.image->shape.frames;
  std::string text = concat("ImageJ=1.11a\nimages=", frames, "\n");
  // ImageJ knows one order. In any other, the frames are a plain stack.
  const NamedAxes axes(content);
  if (std::ranges::is_sorted(axes.order, {}, [](char c) { return NamedAxes::all.find(c); })) {
    text += concat("channels=", axes.lengths[2], "\nslices=", axes.lengths[1],
                   "\nframes=", axes.lengths[0], "\nhyperstack=true\nmode=grayscale\n");
  }
  if (heading.pixel_size[0] > 0) text += "unit=micron\n";
  if (heading.pixel_size[2] > 0) text += concat("spacing=", heading.pixel_size[2], "\n");
  if (heading.frame_seconds > 0) text += concat("finterval=", heading.frame_seconds, "\n");
  for (const auto& [name, value] : content.options)
    text += concat("dekko.", name, "=", value, "\n");
  return text;
}

std::string ome_description(const ImageContent& content) {
  const SpooledArray& image = *content.image;
  const ImageHeading& heading = content.heading;
  const NamedAxes axes(content);
  std::string order = "XY" + std::string(axes.order.rbegin(), axes.order.rend());
  for (const char name : std::string_view("CZT")) {
    if (order.find(name) == std::string::npos) order += name;
  }
  std::string text = R"(<?xml version="1.0" encoding="UTF-8"?>)"
                     R"(<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" )"
                     R"(Creator="dekko"><Image ID="Image:0"><Description>)";
  for (const auto& [name, value] : content.options) text += concat(name, "=", value, "\n");
  text += "</Description><Pixels";
  const auto add = [&](const std::string& name, const auto& value) {
    text += concat(" ", name, "=\"", value, "\"");
  };
  add("ID", "Pixels:0");
  add("DimensionOrder", order);
  add("Type", image.type.kind == 'u'  ? concat("uint", 8 * image.type.bytes)
              : image.type.bytes == 4 ? "float"
                                      : "double");
  add("SizeX", image.shape.columns);
  add("SizeY", image.shape.rows);
  for (int i = 0; i < 3; ++i) {
    add(std::string("Size") + NamedAxes::all[i], axes.lengths[i]);
    if (heading.pixel_size[i] > 0)
      add(std::string("PhysicalSize") + "XYZ"[i], heading.pixel_size[i]);
  }
  if (heading.frame_seconds > 0) add("TimeIncrement", heading.frame_seconds);
  text += ">";
  for (std::int64_t channel = 0; channel < axes.lengths[2]; ++channel) {
    text += concat(R"(<Channel ID="Channel:0:)", channel, R"(" SamplesPerPixel="1"/>)");
  }
  return concat(text, R"(<TiffData IFD="0" PlaneCount=")", image.shape.frames,
                R"("/></Pixels></Image></OME>)");
}

/// Bytes of a TIFF file, in the host's order.
struct TiffBytes {
  template <class T>
  void add(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  void add_offset(std::uint64_t value) {
    is_big ? add(value) : add(static_cast<std::uint32_t>(value));
  }
  void add_entry(std::uint16_t tag, TIFFDataType type, std::uint64_t count, std::uint64_t value) {
    add(tag);
    add(static_cast<std::uint16_t>(type));
    add_offset(count);
    const std::size_t end = bytes.size() + (is_big ? 8 : 4);
    if (type == TIFF_SHORT) {
      add(static_cast<std::uint16_t>(value));
    } else if (type == TIFF_LONG) {
      add(static_cast<std::uint32_t>(value));
    } else {
      add_offset(value);
    }
    bytes.resize(end);
  }

  bool is_big;
  std::string bytes = {};
};

/// Pixels in a unit, as a fraction.
std::array<std::uint32_t, 2> resolution_of(double pixel_size) {
  if (!(pixel_size > 1e-9 && pixel_size < 1e9)) return {1, 1};
  const double larger = 2e9;
  return {static_cast<std::uint32_t>(std::round(larger / std::max(pixel_size, 1.))),
          static_cast<std::uint32_t>(std::round(larger * std::min(pixel_size, 1.)))};
}

}  // namespace

void write_tiff(PendingFile& file, const ImageContent& content, bool is_ome) {
  const SpooledArray& image = *content.image;
  const Shape& shape = image.shape;
  const std::string description =
      (is_ome ? ome_description(content) : imagej_description(content)) + '\0';
  // With room for any directory.
  const bool is_big =
      image.values->size() + std::ssize(description) + 256 * (shape.frames + 1) > 0xFFFFFFFF;
  const auto aligned = [](std::int64_t place) { return (place + 15) / 16 * 16; };
  constexpr std::int64_t resolutions_at = 16, description_at = 32;
  const std::int64_t values_at = aligned(description_at + std::ssize(description));
  const std::int64_t frame_bytes = shape.sites() * image.type.bytes;
  std::int64_t next = aligned(values_at + image.values->size());

  TiffBytes out{is_big, std::endian::native == std::endian::big ? "MM" : "II"};
  out.add<std::uint16_t>(is_big ? TIFF_VERSION_BIG : TIFF_VERSION_CLASSIC);
  if (is_big) out.add(std::array<std::uint16_t, 2>{8, 0});
  out.add_offset(next);
  out.bytes.resize(resolutions_at);
  const std::array resolutions{resolution_of(content.heading.pixel_size[0]),
                               resolution_of(content.heading.pixel_size[1])};
  out.add(resolutions);
  out.bytes += description;
  out.bytes.resize(values_at);
  file.write(out.bytes);
  append_values(file, image);

  out.bytes.assign(next - values_at - image.values->size(), '\0');
  const TIFFDataType offset_type = is_big ? TIFF_LONG8 : TIFF_LONG;
  for (std::int64_t frame = 0; frame < shape.frames; ++frame) {
    const std::size_t start = out.bytes.size();
    const int entries = frame == 0 ? 14 : 13;
    is_big ? out.add<std::uint64_t>(entries) : out.add<std::uint16_t>(entries);
    out.add_entry(TIFFTAG_IMAGEWIDTH, TIFF_LONG, 1, shape.columns);
    out.add_entry(TIFFTAG_IMAGELENGTH, TIFF_LONG, 1, shape.rows);
    out.add_entry(TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, 1, 8 * image.type.bytes);
    out.add_entry(TIFFTAG_COMPRESSION, TIFF_SHORT, 1, COMPRESSION_NONE);
    out.add_entry(TIFFTAG_PHOTOMETRIC, TIFF_SHORT, 1, PHOTOMETRIC_MINISBLACK);
    if (frame == 0) {
      out.add_entry(TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, description.size(), description_at);
    }
    out.add_entry(TIFFTAG_STRIPOFFSETS, offset_type, 1, values_at + frame * frame_bytes);
    out.add_entry(TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, 1, 1);
    out.add_entry(TIFFTAG_ROWSPERSTRIP, TIFF_LONG, 1, shape.rows);
    out.add_entry(TIFFTAG_STRIPBYTECOUNTS, offset_type, 1, frame_bytes);
    // In BigTIFF a fraction fits its entry.
    for (const int axis : {0, 1}) {
      out.add_entry(
          TIFFTAG_XRESOLUTION + axis, TIFF_RATIONAL, 1,
          is_big ? std::bit_cast<std::uint64_t>(resolutions[axis]) : resolutions_at + 8 * axis);
    }
    out.add_entry(TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT, 1, RESUNIT_NONE);
    out.add_entry(TIFFTAG_SAMPLEFORMAT, TIFF_SHORT, 1,
                  image.type.kind == 'f' ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    next += out.bytes.size() - start + (is_big ? 8 : 4);
    out.add_offset(frame + 1 < shape.frames ? next : 0);
    if (out.bytes.size() > 1 << 16) file.write(std::exchange(out.bytes, {}));
  }
  file.write(out.bytes);
}

}  // namespace dekko::io
