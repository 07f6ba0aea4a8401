#include "formats/image/tiff_description.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/text.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

constexpr std::int64_t most_planes = std::int64_t{1} << 40;
constexpr auto no_place = std::string_view::npos;

/// The lines of ImageJ's description, or the attributes of an XML element.
struct TiffFields {
  std::string text(const std::string& name, const std::string& otherwise = {}) const {
    const auto found = values.find(name);
    return found != values.end() ? found->second : otherwise;
  }
  std::int64_t count(const std::string& name, std::int64_t otherwise) const {
    if (!values.contains(name)) return otherwise;
    const std::int64_t value = parse_integer(text(name)).value_or(-1);
    if (value < 0 || value > most_planes) {
      core::refuse("its description has ", name, " ", core::quote(text(name)), ", not a count");
    }
    return value;
  }
  /// 0 unless it is a positive number.
  double size(const std::string& name) const {
    const double value = parse_real(text(name)).value_or(0);
    return value > 0 && std::isfinite(value) ? value : 0;
  }

  std::map<std::string, std::string> values;
};

std::int64_t planes_in(const std::vector<std::int64_t>& axes) {
  std::int64_t planes = 1;
  for (const std::int64_t length : axes) {
    if (length < 1 || length > most_planes / planes) {
      core::refuse("its description has the impossible axes ", core::join(axes, " x "));
    }
    planes *= length;
  }
  return planes;
}

/// 0 for an unknown unit.
double micrometres_in(const std::string& unit) {
  static const std::map<std::string, double> units{
      {"nm", 1e-3}, {"um", 1},     {"µm", 1},      {"μm", 1},   {"\\u00B5m", 1},
      {"\xB5m", 1}, {"micron", 1}, {"microns", 1}, {"mm", 1e3}, {"cm", 1e4},
      {"m", 1e6},   {"Å", 1e-4},   {"inch", 25400}};
  return units.contains(unit) ? units.at(unit) : 0;
}

double seconds_in(const std::string& unit) {
  static const std::map<std::string, double> units{{"µs", 1e-6},   {"us", 1e-6}, {"ms", 1e-3},
                                                   {"msec", 1e-3}, {"s", 1},     {"sec", 1},
                                                   {"min", 60},    {"h", 3600}};
  return units.contains(unit) ? units.at(unit) : 0;
}

void add_named_axis(ImageHeading& heading, char name, std::int64_t length) {
  if (length == 1) return;
  heading.axes.push_back(length);
  heading.axis_names += name;
}

std::vector<double> imagej_calibration(const TiffFields& fields) {
  // Functions 0 to 3 are the polynomials of degree 1 to 4.
  constexpr std::int64_t last_polynomial = 3, uncalibrated = 20;
  const std::int64_t function = fields.count("cf", uncalibrated);
  if (function == uncalibrated) return {};
  if (function > last_polynomial) {
    core::refuse("its ImageJ calibration cf=", function,
                 " is not a polynomial; convert the image to 32 bits in ImageJ");
  }
  std::vector<double> coefficients;
  for (int power = 0; power <= function + 1; ++power) {
    const std::optional<double> value = parse_real(fields.text(core::concat("c", power)));
    if (!value) core::refuse("its ImageJ calibration has no number c", power);
    coefficients.push_back(*value);
  }
  return coefficients;
}

TiffDescription parse_imagej(std::string_view text) {
  TiffFields fields;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (const std::size_t sign = line.find('='); sign != no_place) {
      fields.values.emplace(trimmed(line.substr(0, sign)), trimmed(line.substr(sign + 1)));
    }
  }
  TiffDescription found;
  found.is_of_microscope = true;
  found.writer = "ImageJ";
  add_named_axis(found.heading, 'T', fields.count("frames", 1));
  add_named_axis(found.heading, 'Z', fields.count("slices", 1));
  add_named_axis(found.heading, 'C', fields.count("channels", 1));
  found.planes = fields.count("images", 0);
  found.resolution_unit = micrometres_in(fields.text("unit"));
  found.heading.pixel_size[2] =
      fields.size("spacing") * micrometres_in(fields.text("zunit", fields.text("unit")));
  found.heading.frame_seconds = fields.size("finterval") * seconds_in(fields.text("tunit", "s"));
  found.calibration = imagej_calibration(fields);
  return found;
}

/// tifffile writes {"shape": [2, 3, 40, 50]}.
TiffDescription parse_shaped(std::string_view text) {
  const std::size_t open = text.find('[', text.find("\"shape\""));
  if (open == no_place) return {};
  std::string_view list = text.substr(open + 1, text.find(']', open) - open - 1);
  TiffDescription found;
  std::vector<std::int64_t>& axes = found.heading.axes;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
    axes.push_back(parse_integer(trimmed(item)).value_or(0));
  }
  if (axes.size() < 2 || std::ranges::min(axes) < 1) return {};
  axes.resize(axes.size() - 2);
  found.writer = "tifffile";
  // Without this mark the text may have outlived the pages that it describes.
  if (text.find("\"truncated\": true") != no_place) found.planes = planes_in(axes);
  return found;
}

std::string without_entities(std::string_view text) {
  static const std::map<std::string_view, std::string_view> entities{
      {"&amp;", "&"},  {"&lt;", "<"},   {"&gt;", ">"},   {"&quot;", "\""},
      {"&apos;", "'"}, {"&#181;", "µ"}, {"&#xB5;", "µ"}, {"&#xb5;", "µ"}};
  std::string plain;
  while (!text.empty()) {
    const auto known = std::ranges::find_if(
        entities, [&](const auto& one) { return text.starts_with(one.first); });
    plain += known != entities.end() ? known->second : text.substr(0, 1);
    text.remove_prefix(known != entities.end() ? known->first.size() : 1);
  }
  return plain;
}

struct XmlElement {
  std::string_view name;  ///< Without a namespace.
  TiffFields attributes;
  std::string_view content;  ///< Up to the next tag.
};

/// Takes the next start tag from the text.
std::optional<XmlElement> next_element(std::string_view& text) {
  const auto skip_past = [&](std::string_view mark) {
    const std::size_t place = text.find(mark);
    if (place == no_place) core::refuse("its OME-XML is truncated or damaged");
    const std::string_view skipped = text.substr(0, place);
    text.remove_prefix(place + mark.size());
    return skipped;
  };
  while (text.find('<') != no_place) {
    skip_past("<");
    if (text.find_first_of("!?/") == 0) {
      skip_past(text.starts_with("!--") ? "-->" : text.starts_with("![CDATA[") ? "]]>" : ">");
      continue;
    }
    XmlElement element{text.substr(0, text.find_first_of(" \t\r\n/>")), {}, {}};
    text.remove_prefix(element.name.size());
    element.name.remove_prefix(element.name.find(':') + 1);
    for (std::size_t sign = 0;
         (sign = text.find_first_of("=>")) != no_place && text[sign] == '=';) {
      std::string name(skip_past("="));
      std::erase_if(name, [](unsigned char c) { return c <= ' '; });
      const std::size_t opening = text.find_first_of("\"'");
      const char* const quote = opening != no_place && text[opening] == '"' ? "\"" : "'";
      skip_past(quote);
      element.attributes.values[name] = without_entities(skip_past(quote));
    }
    skip_past(">");
    element.content = trimmed(text.substr(0, text.find('<')));
    return element;
  }
  return {};
}

TiffDescription parse_ome(std::string_view text, const std::string& identity) {
  TiffDescription found;
  found.is_of_microscope = true;
  found.writer = "OME";
  ImageHeading& heading = found.heading;
  std::int64_t images = 0, earlier_planes = 0;
  while (const std::optional<XmlElement> element = next_element(text)) {
    const TiffFields& fields = element->attributes;
    if (element->name == "OME") {
      found.ome_identity = identity.empty() ? fields.text("UUID") : identity;
    } else if (element->name == "BinaryOnly") {
      found.ome_metadata = fields.text("MetadataFile");
    } else if (element->name == "Pixels") {
      const std::string order = fields.text("DimensionOrder", "XYCZT");
      if (!order.starts_with("XY") || !std::ranges::is_permutation(order, std::string("XYCZT"))) {
        core::refuse("its OME-XML has the unknown DimensionOrder ", core::quote(order));
      }
      heading = {};
      for (int i = 4; i > 1; --i) {
        add_named_axis(heading, order[i], fields.count("Size" + order.substr(i, 1), 1));
      }
      for (int i = 0; i < 3; ++i) {
        const std::string name = std::string("PhysicalSize") + "XYZ"[i];
        heading.pixel_size[i] =
            fields.size(name) * micrometres_in(fields.text(name + "Unit", "µm"));
      }
      heading.frame_seconds =
          fields.size("TimeIncrement") * seconds_in(fields.text("TimeIncrementUnit", "s"));
      earlier_planes = found.planes;
      found.planes = planes_in({found.planes + planes_in(heading.axes)});
      ++images;
    } else if (element->name == "TiffData") {
      std::int64_t plane = 0;
      for (std::size_t i = 0; i < heading.axes.size(); ++i) {
        const std::int64_t index = fields.count("First" + heading.axis_names.substr(i, 1), 0);
        if (index >= heading.axes[i]) core::refuse("its OME-XML has a plane beyond its axes");
        plane = plane * heading.axes[i] + index;
      }
      OmePlanes& planes = found.ome_planes.emplace_back(
          OmePlanes{"", earlier_planes + plane, fields.count("IFD", 0), {}});
      if (fields.values.contains("IFD") || fields.values.contains("PlaneCount")) {
        planes.count = fields.count("PlaneCount", 1);
      }
    } else if (element->name == "UUID" && !found.ome_planes.empty()) {
      // A file may have been renamed since.
      if (element->content != found.ome_identity) {
        found.ome_planes.back().file = fields.text("FileName");
      }
    }
  }
  if (images > 1) heading = {};
  return found;
}

}  // namespace

TiffDescription parse_tiff_description(std::string_view text, const std::string& identity) {
  if (text.starts_with("ImageJ=") || text.starts_with("SCIFIO=")) return parse_imagej(text);
  if (text.starts_with("{")) return parse_shaped(text);
  const bool is_ome = text.find("<OME ") != no_place || text.find("<OME>") != no_place ||
                      text.find("<OME\n") != no_place || text.find(":OME ") != no_place;
  return is_ome ? parse_ome(text, identity) : TiffDescription{};
}

}  // namespace dekko::io
