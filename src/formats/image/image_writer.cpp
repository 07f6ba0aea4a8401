#include "formats/image/image_writer.hpp"

#include <algorithm>
#include <bit>

#include "core/text.hpp"
#include "formats/output_paths.hpp"

namespace dekko::io {
namespace {

/// Bytes that a header cannot hold, or that its reader would take for its own, become \xHH.
std::string header_text(std::string_view text) {
  std::string plain;
  for (const unsigned char c : text) {
    if (c >= ' ' && c <= '~' && std::string_view("\\=<>&").find(c) == std::string_view::npos) {
      plain += static_cast<char>(c);
    } else {
      plain += {'\\', 'x', "0123456789abcdef"[c >> 4], "0123456789abcdef"[c & 15]};
    }
  }
  return plain;
}

}  // namespace

std::optional<ImageFormat> image_format_named_by(const std::filesystem::path& path) {
  const std::string_view format = format_named_by(path);
  if (format == "FITS") return ImageFormat::fits;
  if (format == "compressed FITS") return ImageFormat::compressed_fits;
  if (format == "NPY") return ImageFormat::npy;
  if (format != "TIFF") return {};
  const bool is_ome = core::lower_case(path.stem().string()).ends_with(".ome");
  return is_ome ? ImageFormat::ome_tiff : ImageFormat::tiff;
}

ImageWriter::ImageWriter(const std::filesystem::path& path, ImageFormat format)
    : name_(path.string()), format_(format), file_(std::make_unique<PendingFile>(path)) {
  // Takes the lock that shows other runs that this one lives.
  file_->write({});
}

SpooledArray& ImageWriter::spool_of(const Array& array) {
  const auto found = std::ranges::find(spools_, array.name, &SpooledArray::name);
  if (found != spools_.end()) return *found;
  return spools_.emplace_back(
      SpooledArray{array.name,
                   array.type,
                   array.unit,
                   {0, 1, 1},
                   std::make_unique<ScratchFile>(file_->path().parent_path(), name_)});
}

void ImageWriter::write(const Arrays& batch) {
  const bool holds_all = format_ == ImageFormat::fits || format_ == ImageFormat::compressed_fits;
  const auto images = std::ranges::count_if(batch, [](auto& one) { return one.place.has_value(); });
  for (const Array& array : batch) {
    const bool is_further = !array.place || (array.name == "flags" && images > 1);
    if (array.is_attribute() || array.is_offsets() || (is_further && !holds_all)) continue;
    SpooledArray& spool = spool_of(array);
    const std::span<const char> bytes(static_cast<const char*>(array.data), array.bytes());
    if (!array.place) {
      spool.values->append(bytes);
      spool.shape.frames += array.size();
      continue;
    }
    const auto& [whole, first_frame, first_row] = *array.place;
    const Shape slab = array.stack();
    spool.shape = {std::max(spool.shape.frames, first_frame + slab.frames), whole.rows,
                   whole.columns};
    const std::int64_t pieces = slab.rows == whole.rows ? 1 : slab.frames;
    for (std::int64_t i = 0, piece = array.bytes() / pieces; i < pieces; ++i) {
      const std::int64_t first = (first_frame + i) * whole.sites() + first_row * whole.columns;
      spool.values->write(first * array.type.bytes, bytes.subspan(i * piece, piece));
    }
  }
}

void ImageWriter::record(const std::vector<Option>& options) {
  for (const Option& option : options) {
    if (option.get().empty()) continue;
    content_.options.emplace_back(option.name, header_text(option.text()));
  }
}

std::unique_ptr<PendingFile> ImageWriter::close(const ImageHeading& heading, const Shape& input,
                                                std::vector<Keyword> keywords,
                                                std::vector<std::string>& warnings) {
  for (const SpooledArray& spool : spools_) {
    if (spool.name.find('/') != std::string::npos) {
      content_.table.push_back(&spool);
    } else {
      (spool.name == "flags" ? content_.flags : content_.image) = &spool;
    }
  }
  if (content_.image == nullptr) std::swap(content_.image, content_.flags);
  if (content_.image == nullptr) core::refuse(name_, ": columns leaves no image to write");
  content_.keywords = std::move(keywords);

  const Shape& shape = content_.image->shape;
  const bool is_fits = format_ == ImageFormat::fits || format_ == ImageFormat::compressed_fits;
  ImageHeading& kept = content_.heading;
  if (shape.rows == input.rows && shape.columns == input.columns) kept = heading;
  if (shape != input) {
    kept.axes.assign(shape.frames > 1 ? 1 : 0, shape.frames);
    kept.axis_names.clear();
    // They would give the frames the places or the wavelengths of others.
    if (input.frames > 1) kept.primary_cards = {}, kept.extension_cards = {};
  }
  if (is_fits && (kept.primary_cards != heading.primary_cards ||
                  kept.extension_cards != heading.extension_cards)) {
    warnings.push_back(name_ + ": the input's cards are left out, as the shapes differ");
  }
  if (is_fits && drop_distortion_tables(kept)) {
    warnings.push_back(name_ + ": the WCS lacks the input's look-up tables of distortion");
  }

  if (is_fits) {
    write_fits(*file_, content_, format_ == ImageFormat::compressed_fits);
  } else if (format_ == ImageFormat::npy) {
    write_npy(*file_, content_);
  } else {
    write_tiff(*file_, content_, format_ == ImageFormat::ome_tiff);
  }
  spools_.clear();
  return std::move(file_);
}

void append_values(PendingFile& file, const SpooledArray& array) {
  constexpr std::int64_t most = 1 << 18;
  std::string piece;
  for (std::int64_t done = 0; done < array.values->size(); done += most) {
    piece.resize(std::min(most, array.values->size() - done));
    array.values->read(done, piece);
    file.write(piece);
  }
}

void write_npy(PendingFile& file, const ImageContent& content) {
  const SpooledArray& image = *content.image;
  std::vector<std::int64_t> lengths = content.heading.axes;
  if (lengths.empty()) lengths = {image.shape.frames};
  lengths.insert(lengths.end(), {image.shape.rows, image.shape.columns});
  std::string header =
      core::concat("{'descr': '", std::endian::native == std::endian::big ? ">" : "<",
                   std::string(1, image.type.kind), image.type.bytes,
                   "', 'fortran_order': False, 'shape': (", core::join(lengths, ", "), "), }");
  // The values start at a multiple of 64, after 10 bytes and the header.
  header += std::string(63 - (10 + header.size()) % 64, ' ') + "\n";
  file.write(std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0,
                         static_cast<char>(header.size() % 256),
                         static_cast<char>(header.size() / 256)} +
             header);
  append_values(file, image);
}

}  // namespace dekko::io
