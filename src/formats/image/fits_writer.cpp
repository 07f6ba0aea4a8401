/// FITS with the input's cards, the flags in extensions DQ, and a table.
#include <algorithm>
#include <cctype>
#include <regex>
#include <stdexcept>

#include "core/text.hpp"
#include "formats/image/fits_file.hpp"
#include "formats/image/image_writer.hpp"

namespace dekko::io {
namespace {

using Cards = ImageHeading::Cards;

std::string in_capitals(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return upper;
}

/// A string comes with its quotes.
std::string fits_card(std::string name, std::string value, const std::string& comment = {}) {
  name.resize(8, ' ');
  if (value.size() < 20) value.insert(value[0] == '\'' ? value.size() : 0, 20 - value.size(), ' ');
  return name + "= " + value + (comment.empty() ? "" : " / " + comment);
}

std::string fits_card(const Keyword& keyword) {
  std::string value =
      in_capitals(std::visit([](auto x) { return core::to_text(x); }, keyword.value));
  if (std::holds_alternative<double>(keyword.value) && value.find('.') == std::string::npos) {
    value.insert(std::min(value.find('E'), value.size()), ".0");
  }
  return fits_card(keyword.name, value, keyword.comment);
}

class FitsWriter {
 public:
  FitsWriter(PendingFile& file, const ImageContent& content, bool is_compressed)
      : pending_(file), content_(content), is_compressed_(is_compressed) {
    const ImageHeading& heading = content.heading;
    const Shape& shape = content.image->shape;
    units_ = std::max<std::int64_t>(std::ssize(heading.extension_cards), 1);
    unit_frames_ = shape.frames / units_;
    lengths_ = {shape.columns, shape.rows};
    lengths_.insert(lengths_.end(), heading.axes.rbegin(), heading.axes.rend() - (units_ > 1));
    // CFITSIO reads no more axes of a compressed image in one call.
    if (is_compressed && lengths_.size() > 3) lengths_ = {shape.columns, shape.rows, unit_frames_};
  }

  void write() {
    const ImageHeading& heading = content_.heading;
    const SpooledArray& image = *content_.image;
    if (heading.extension_cards.empty() && !is_compressed_) {
      start(&image, with_history(with_keywords(heading.primary_cards)));
      write_values(image, 0);
    } else if (heading.extension_cards.empty()) {
      start(nullptr, {});
      add_image(image, 0, "SCI", with_history(with_keywords(heading.primary_cards)));
    } else {
      start(nullptr, with_history(without_keywords(heading.primary_cards)));
      for (int unit = 0; unit < units_; ++unit) {
        add_image(image, unit, "SCI", with_keywords(heading.extension_cards[unit]));
      }
    }
    for (int unit = 0; unit < units_ && content_.flags != nullptr; ++unit) {
      add_image(*content_.flags, unit, "DQ", {});
    }
    if (!content_.table.empty()) add_table();
    fits_close_file(file_.release(), &status_);
    check();
  }

 private:
  void check() const {
    if (status_ == 0) return;
    throw std::runtime_error(pending_.path().string() +
                             ": cannot be written: " + fits_cause(status_));
  }

  Cards without_keywords(Cards cards) const {
    erase_cards(cards, [&](const std::string& key) {
      return std::ranges::count(content_.keywords, key, &Keyword::name) > 0;
    });
    return cards;
  }

  Cards with_keywords(const Cards& given) const {
    Cards cards = without_keywords(given);
    const SpooledArray& image = *content_.image;
    if (image.name != "flags") {
      cards.push_back(fits_card("BUNIT", image.unit == "DN"   ? "'adu'"
                                         : image.unit == "e-" ? "'electron'"
                                                              : "'count'"));
    }
    for (const Keyword& keyword : content_.keywords) cards.push_back(fits_card(keyword));
    return cards;
  }

  Cards with_history(Cards cards) const {
    constexpr std::size_t room = 72;
    for (const auto& [name, value] : content_.options) {
      const std::string line = core::concat("dekko ", name, " = ", value);
      for (std::size_t at = 0; at < line.size(); at += room) {
        cards.push_back("HISTORY " + line.substr(at, room));
      }
    }
    return cards;
  }

  /// CFITSIO creates only files that do not exist, so it is given one with its first header.
  void start(const SpooledArray* image, const Cards& more) {
    const NumberType type = image != nullptr ? image->type : NumberType{'u', 1};
    const std::size_t rank = image != nullptr ? lengths_.size() : 0;
    Cards cards{fits_card("SIMPLE", "T"),
                fits_card("BITPIX", core::to_text(type.bytes * (type.kind == 'f' ? -8 : 8))),
                fits_card("NAXIS", core::to_text(rank))};
    for (std::size_t i = 0; i < rank; ++i) {
      cards.push_back(fits_card(core::concat("NAXIS", i + 1), core::to_text(lengths_[i])));
    }
    cards.push_back(fits_card("EXTEND", "T"));
    if (type.kind == 'u' && type.bytes > 1) {
      cards.push_back(fits_card("BSCALE", "1"));
      cards.push_back(fits_card("BZERO", core::to_text(std::int64_t{1} << (8 * type.bytes - 1))));
    }
    cards.insert(cards.end(), more.begin(), more.end());
    cards.emplace_back("END");
    std::string header;
    for (std::string& card : cards) {
      card.resize(80, ' ');
      std::ranges::replace_if(
          card, [](char c) { return c < ' ' || c > '~'; }, ' ');
      header += card;
    }
    header.resize((header.size() + fits_block - 1) / fits_block * fits_block, ' ');
    pending_.write(header);
    fitsfile* opened = nullptr;
    fits_open_diskfile(&opened, pending_.temporary().c_str(), READWRITE, &status_);
    file_.reset(opened);
    check();
  }

  struct Types {
    int in_file, in_memory;
  };
  static Types types_of(NumberType type) {
    if (type.kind == 'f')
      return type.bytes == 4 ? Types{FLOAT_IMG, TFLOAT} : Types{DOUBLE_IMG, TDOUBLE};
    if (type.bytes == 1) return {BYTE_IMG, TBYTE};
    return type.bytes == 2 ? Types{USHORT_IMG, TUSHORT} : Types{ULONG_IMG, TUINT};
  }

  void add_image(const SpooledArray& image, int unit, const char* name, const Cards& cards) {
    fitsfile* const file = file_.get();
    if (is_compressed_) {
      // Reals would otherwise be rounded.
      fits_set_compression_type(file, image.type.kind == 'f' ? GZIP_2 : RICE_1, &status_);
      if (image.type.kind == 'f') fits_set_quantize_level(file, 0, &status_);
      fits_set_huge_hdu(file, image.values->size() / units_ > 1 << 30 ? 1 : 0, &status_);
    }
    fits_create_imgll(file, types_of(image.type).in_file, static_cast<int>(lengths_.size()),
                      lengths_.data(), &status_);
    fits_update_key_str(file, "EXTNAME", name, "", &status_);
    fits_update_key_lng(file, "EXTVER", unit + 1, "", &status_);
    for (const std::string& card : cards) fits_write_record(file, card.c_str(), &status_);
    check();
    write_values(image, unit);
  }

  void write_values(const SpooledArray& image, int unit) {
    const Shape& shape = image.shape;
    const std::int64_t row_bytes = shape.columns * image.type.bytes;
    const std::int64_t most_rows = std::max<std::int64_t>((1 << 18) / row_bytes, 1);
    const int type = types_of(image.type).in_memory;
    std::vector<char> band;
    for (std::int64_t frame = 0; frame < unit_frames_; ++frame) {
      for (std::int64_t row = 0; row < shape.rows; row += most_rows) {
        const std::int64_t rows = std::min(most_rows, shape.rows - row);
        band.resize(rows * row_bytes);
        image.values->read(((unit * unit_frames_ + frame) * shape.rows + row) * row_bytes, band);
        fits_write_img(file_.get(), type, (frame * shape.rows + row) * shape.columns + 1,
                       rows * shape.columns, band.data(), &status_);
        check();
      }
    }
  }

  /// Its columns are of 64-bit integers.
  void add_table() {
    const std::vector<const SpooledArray*>& columns = content_.table;
    const std::size_t slash = columns[0]->name.find('/');
    std::vector<std::string> names;
    names.reserve(columns.size());
    std::vector<char*> name_texts;
    name_texts.reserve(columns.size());
    for (const SpooledArray* column : columns) {
      name_texts.push_back(names.emplace_back(column->name.substr(slash + 1)).data());
    }
    std::string form = "K";
    std::vector<char*> forms(columns.size(), form.data());
    fits_create_tbl(file_.get(), BINARY_TBL, 0, static_cast<int>(columns.size()), name_texts.data(),
                    forms.data(), nullptr, in_capitals(columns[0]->name.substr(0, slash)).c_str(),
                    &status_);
    // As many rows as CFITSIO's buffers hold.
    constexpr std::int64_t most_rows = 1024;
    std::vector<char> values;
    for (std::int64_t row = 0; row < columns[0]->shape.frames; row += most_rows) {
      const std::int64_t rows = std::min(most_rows, columns[0]->shape.frames - row);
      values.resize(rows * sizeof(LONGLONG));
      for (int i = 0; i < std::ssize(columns); ++i) {
        columns[i]->values->read(row * sizeof(LONGLONG), values);
        fits_write_col(file_.get(), TLONGLONG, i + 1, row + 1, 1, rows, values.data(), &status_);
      }
      check();
    }
  }

  PendingFile& pending_;
  const ImageContent& content_;
  bool is_compressed_;
  std::int64_t units_, unit_frames_;
  std::vector<LONGLONG> lengths_;  ///< Of a unit, the fastest first.
  FitsFile file_;
  int status_ = 0;
};

}  // namespace

void write_fits(PendingFile& file, const ImageContent& content, bool is_compressed) {
  FitsWriter(file, content, is_compressed).write();
}

bool drop_distortion_tables(ImageHeading& heading) {
  static const std::regex of_tables("(C[PQ](DIS|ERR)|D[PQ]|D2IM(DIS|ERR)?)[0-9]+|D2IMEXT|AXISCORR");
  const auto drop_from = [](Cards& cards) {
    const bool has_tables = std::ranges::any_of(cards, [](const std::string& card) {
      return core::lower_case(card).find("'lookup") == 10 || card.starts_with("AXISCORR");
    });
    return has_tables && erase_cards(cards, [](const std::string& key) {
                           return std::regex_match(key, of_tables);
                         }) > 0;
  };
  bool has_dropped = drop_from(heading.primary_cards);
  for (Cards& cards : heading.extension_cards) has_dropped |= drop_from(cards);
  return has_dropped;
}

}  // namespace dekko::io
