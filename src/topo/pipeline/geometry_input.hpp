/// Where a run's geometry comes from: a file, the input, or a survey of the hits; and maps.
#pragma once

#include "core/path_option.hpp"
#include "dekko/topo/survey.hpp"
#include "run/event_pipeline.hpp"

namespace dekko::topo {

enum class CellKey { id, position };
constexpr std::array<std::string_view, 2> choices_of(CellKey /*tag*/) { return {"id", "position"}; }

// clang-format off
#define DEKKO_GEOMETRY_INPUT_OPTIONS(OPTION) \
  OPTION(std::filesystem::path, geometry, {}, "", valid::any, \
         "The file that holds /geometry, or a tree of cells; by default the input, or its hits") \
  OPTION(std::filesystem::path, neighbour_map, {}, "", valid::any, \
         "A ROOT or Parquet file that lists each cell's neighbours by id, as Key4hep's does") \
  OPTION(std::filesystem::path, noise_map, {}, "", valid::any, \
         "A ROOT or Parquet file with each cell's noise and its offset, as Key4hep's has") \
  OPTION(CellKey, cell_key, CellKey::id, "", valid::any, \
         "What tells the cells apart; position is for hits that share an id")
// clang-format on

struct GeometryInputOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_GEOMETRY_INPUT_OPTIONS)
};

class GeometryInput {
 public:
  using TreesFor = std::function<run::Trees&(const std::filesystem::path&)>;

  explicit GeometryInput(TreesFor trees_for) : trees_for_(std::move(trees_for)) {}

  std::vector<Option> options() { return run::options_of(named_, completion_); }
  void check_options(const std::set<std::string>& given) const;
  bool is_separate() const { return !named_.geometry.empty(); }
  std::vector<std::filesystem::path> files() const;

  /// Reads the option's file, or else `input` if that has a geometry, unless it has read one.
  void read(const io::Hdf5Reader* input, std::int64_t memory_limit);
  /// Of what has been read; 0 for nothing.
  std::int64_t cells_read() const { return read_ ? read_->size() : 0; }
  /// What has been read, or else what the source has, as it stands.
  std::optional<Geometry> take(run::Source& source, std::int64_t memory_limit);

  /// Throws InputError, before a long survey, unless it would give links and noise.
  void check_before_survey(const Arrays& cells, const run::Origin& origin) const;
  /// Throws InputError for noise that may have been meant in GeV, as the energies are.
  /// Returns whether both have a stated unit, and so cannot be GeV that is taken for MeV.
  bool check_noise_unit(std::string_view energy_unit) const;
  bool goes_by_position(const Arrays& cells, bool is_surveyed) const;
  /// Adds what the options and the maps give. With `must_be_whole` it checks the result.
  void finish(Geometry& geometry, std::int64_t memory_limit, bool must_be_whole);

  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  void apply_maps(Geometry& geometry);
  void warn_of_short_reach(const Geometry& geometry);

  TreesFor trees_for_;
  GeometryInputOptions named_;
  GeometryOptions completion_;
  std::optional<Geometry> read_;
  run::Origin origin_;
  std::vector<std::filesystem::path> linked_files_;
  std::vector<std::string> warnings_;
};

}  // namespace dekko::topo
