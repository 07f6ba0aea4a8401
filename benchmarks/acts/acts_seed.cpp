/// Times the grid triplet seeder of ACTS 45.5.1 on one event, from grid to selection.
///
///     acts_seed OPTIONS POINTS RUNS [SEEDS]
///
/// OPTIONS has a line "name value..." for each of dekko's options. POINTS holds x, y, z, variance_r
/// and variance_z of each point as float32, and with the option strips then the four vectors of its
/// strips. Prints the number of seeds and each run's milliseconds. SEEDS gets the three points of
/// each seed as uint32, and its weight and z_vertex as float32.
#include <Acts/Definitions/Units.hpp>
#include <Acts/EventData/SeedContainer2.hpp>
#include <Acts/EventData/SpacePointContainer2.hpp>
#include <Acts/Seeding2/BroadTripletSeedFilter.hpp>
#include <Acts/Seeding2/CylindricalSpacePointGrid2.hpp>
#include <Acts/Seeding2/TripletSeeder.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

namespace {

struct Point {
  float x, y, z, variance_r, variance_z;
  std::array<float, 3> center, outer, inner, separation;
};

struct Seed {
  std::array<std::uint32_t, 3> points;
  float weight, z_vertex;
};

class Options {
 public:
  explicit Options(const char* path) {
    std::ifstream file(path);
    for (std::string line, name, word; std::getline(file, line);) {
      std::istringstream words(line);
      words >> name;
      while (words >> word) values_[name].push_back(std::stod(word));
    }
  }

  float operator()(const std::string& name, std::size_t i = 0) const {
    return static_cast<float>(values_.at(name).at(i));
  }
  unsigned count(const std::string& name, std::size_t i = 0) const {
    return static_cast<unsigned>(values_.at(name).at(i));
  }
  bool has(const std::string& name) const { return values_.contains(name); }
  bool flag(const std::string& name) const { return count(name) != 0; }
  float first_of(const std::string& name, const std::string& fallback) const {
    return (*this)(values_.contains(name) ? name : fallback);
  }
  template <class T>
  std::vector<T> list(const std::string& name) const {
    if (!values_.contains(name)) return {};
    return {values_.at(name).begin(), values_.at(name).end()};
  }
  float field() const {
    return static_cast<float>(std::abs(values_.at("b-field")[0]) * Acts::UnitConstants::T);
  }

 private:
  std::map<std::string, std::vector<double>> values_;
};

Acts::GridBinFinder<3> bin_finder(const Options& o, const std::string& side) {
  const std::vector<int> flat = o.list<int>("z-bin-neighbors-" + side);
  std::vector<std::pair<int, int>> pairs;
  for (std::size_t i = 0; i < flat.size(); i += 2) pairs.emplace_back(flat[i], flat[i + 1]);
  return Acts::GridBinFinder<3>(static_cast<int>(o.count("num-phi-neighbors")), pairs, 0);
}

Acts::CylindricalSpacePointGrid2::Config grid_config(const Options& o) {
  Acts::CylindricalSpacePointGrid2::Config c;
  c.minPt = o("min-pt");
  c.rMin = o("r-min");
  c.rMax = o("r-max");
  c.zMin = o("z-min");
  c.zMax = o("z-max");
  c.deltaRMax = o("delta-r-max");
  c.cotThetaMax = o("cot-theta-max");
  c.impactMax = o("impact-max");
  c.phiMin = o("phi-min");
  c.phiMax = o("phi-max");
  c.phiBinDeflectionCoverage = static_cast<int>(o.count("phi-bin-deflection-coverage"));
  c.maxPhiBins = static_cast<int>(o.count("max-phi-bins"));
  c.zBinEdges = o.list<float>("z-bin-edges");
  c.bFieldInZ = o.field();
  c.bottomBinFinder = bin_finder(o, "bottom");
  c.topBinFinder = bin_finder(o, "top");
  c.navigation[1] = o.list<std::size_t>("z-bins-custom-looping");
  return c;
}

auto doublet_finder(const Options& o, const std::string& side) {
  Acts::DoubletSeedFinder::Config c;
  c.spacePointsSortedByRadius = true;
  c.candidateDirection = side == "top" ? Acts::Direction::Forward() : Acts::Direction::Backward();
  c.deltaRMin = o.first_of("delta-r-min-" + side, "delta-r-min");
  c.deltaRMax = o.first_of("delta-r-max-" + side, "delta-r-max");
  c.deltaZMin = o("delta-z-min");
  c.deltaZMax = o("delta-z-max");
  c.impactMax = o("impact-max");
  c.interactionPointCut = o.flag("interaction-point-cut");
  c.collisionRegionMin = o("collision-region-min");
  c.collisionRegionMax = o("collision-region-max");
  c.cotThetaMax = o("cot-theta-max");
  c.minPt = o("min-pt");
  c.helixCutTolerance = o("helix-cut-tolerance");
  return Acts::DoubletSeedFinder::create({c, o.field()});
}

auto triplet_finder(const Options& o) {
  Acts::TripletSeedFinder::Config c;
  c.useStripInfo = o.flag("strips");
  c.toleranceParam = o("strip-tolerance");
  c.sortedByCotTheta = true;
  c.minPt = o("min-pt");
  c.sigmaScattering = o("sigma-scattering");
  c.radLengthPerSeed = o("rad-length-per-seed");
  c.impactMax = o("impact-max");
  c.helixCutTolerance = o("helix-cut-tolerance");
  return Acts::TripletSeedFinder::create({c, o.field()});
}

Acts::SeedConfirmationRangeConfig confirmation_range(const Options& o, std::size_t region) {
  return {.zMinSeedConf = o("conf-central-z", 0),
          .zMaxSeedConf = o("conf-central-z", 1),
          .rMaxSeedConf = o("conf-r-max", region),
          .nTopForLargeR = o.count("conf-n-top-large-r", region),
          .nTopForSmallR = o.count("conf-n-top-small-r", region),
          .seedConfMinBottomRadius = o("conf-min-bottom-radius", region),
          .seedConfMaxZOrigin = o("conf-max-z-origin", region),
          .minImpactSeedConf = o("conf-min-impact", region)};
}

Acts::BroadTripletSeedFilter::Config filter_config(const Options& o) {
  Acts::BroadTripletSeedFilter::Config c;
  c.deltaInvHelixDiameter = o("delta-inv-helix-diameter");
  c.deltaRMin = o("delta-r-min");
  c.compatSeedWeight = o("compat-seed-weight");
  c.impactWeightFactor = o("impact-weight-factor");
  c.zOriginWeightFactor = o("z-origin-weight-factor");
  c.maxSeedsPerSpM = o.count("max-seeds-per-spm");
  c.compatSeedLimit = o.count("compat-seed-limit");
  c.seedWeightIncrement = o("seed-weight-increment");
  c.numSeedIncrement = o("num-seed-increment");
  c.seedConfirmation = o.flag("seed-confirmation");
  c.centralSeedConfirmationRange = confirmation_range(o, 0);
  c.forwardSeedConfirmationRange = confirmation_range(o, 1);
  // Unless it is set, the value with which 45.5.1 gives the seeds of 48.1.
  c.maxSeedsPerSpMConf = c.seedConfirmation ? 5 : c.maxSeedsPerSpM + 1;
  if (o.has("max-seeds-per-spm-conf")) c.maxSeedsPerSpMConf = o.count("max-seeds-per-spm-conf");
  c.maxQualitySeedsPerSpMConf = o.count("max-quality-seeds-per-spm-conf");
  c.useDeltaRinsteadOfTopRadius = o.flag("use-delta-r-instead-of-top-radius");
  return c;
}

/// The points cell by cell, each cell in rising radius.
struct SortedPoints {
  Acts::SpacePointContainer2 points{
      Acts::SpacePointColumns::PackedXY | Acts::SpacePointColumns::PackedZR |
      Acts::SpacePointColumns::VarianceZ | Acts::SpacePointColumns::VarianceR |
      Acts::SpacePointColumns::CopyFromIndex};
  std::vector<Acts::SpacePointIndexRange2> cells;
  float r_low = INFINITY;
  float r_high = 0;
};

SortedPoints fill(Acts::CylindricalSpacePointGrid2& grid, const std::vector<Point>& input,
                  bool strips) {
  std::vector<float> radii;
  radii.reserve(input.size());
  for (const Point& p : input) {
    radii.push_back(std::sqrt(p.x * p.x + p.y * p.y));
    grid.insert(radii.size() - 1, std::atan2(p.y, p.x), p.z, radii.back());
  }
  SortedPoints sorted;
  if (strips) sorted.points.createColumns(Acts::SpacePointColumns::Strip);
  sorted.points.reserve(grid.numberOfSpacePoints());
  for (std::size_t cell = 0; cell < grid.numberOfBins(); ++cell) {
    std::ranges::sort(grid.at(cell), {}, [&](auto i) { return radii[i]; });
    const auto first = sorted.points.size();
    for (const auto i : grid.at(cell)) {
      const auto point = sorted.points.createSpacePoint();
      point.xy() = {input[i].x, input[i].y};
      point.zr() = {input[i].z, radii[i]};
      point.varianceR() = input[i].variance_r;
      point.varianceZ() = input[i].variance_z;
      point.copyFromIndex() = i;
      if (strips) {
        point.topStripCenter() = input[i].center;
        point.topStripVector() = input[i].outer;
        point.bottomStripVector() = input[i].inner;
        point.stripCenterDistance() = input[i].separation;
      }
      sorted.r_low = std::min(sorted.r_low, radii[i]);
      sorted.r_high = std::max(sorted.r_high, radii[i]);
    }
    sorted.cells.emplace_back(first, sorted.points.size());
  }
  return sorted;
}

std::vector<Seed> find_seeds(const Options& o, const std::vector<Point>& input,
                             Acts::TripletSeeder::Cache& cache) {
  Acts::CylindricalSpacePointGrid2 grid(grid_config(o));
  const SortedPoints sorted = fill(grid, input, o.flag("strips"));
  std::pair middle_r{o("r-min-middle"), o("r-max-middle")};
  if (o.flag("variable-middle-range")) {
    middle_r = {2 * std::floor(sorted.r_low / 2) + o("middle-range-margins", 0),
                2 * std::floor(sorted.r_high / 2) - o("middle-range-margins", 1)};
  }
  const auto bottom_finder = doublet_finder(o, "bottom");
  const auto top_finder = doublet_finder(o, "top");
  const auto triplets = triplet_finder(o);
  const auto config = filter_config(o);
  Acts::BroadTripletSeedFilter::State state;
  Acts::BroadTripletSeedFilter::Cache filter_cache;
  const Acts::BroadTripletSeedFilter filter(config, state, filter_cache, Acts::getDummyLogger());
  const Acts::TripletSeeder seeder;

  Acts::SeedContainer2 seeds;
  std::vector<Acts::SpacePointContainer2::ConstRange> bottoms, tops;
  const auto range = [&](std::size_t cell) { return sorted.points.range(sorted.cells[cell]); };
  for (const auto [bottom_cells, middle_cell, top_cells] : grid.binnedGroup()) {
    bottoms.clear();
    tops.clear();
    for (const auto cell : bottom_cells) bottoms.push_back(range(cell));
    for (const auto cell : top_cells) tops.push_back(range(cell));
    seeder.createSeedsFromGroups(cache, *bottom_finder, *top_finder, *triplets, filter,
                                 sorted.points, bottoms, range(middle_cell), tops, middle_r, seeds);
  }
  std::vector<Seed> found;
  found.reserve(seeds.size());
  for (const auto seed : seeds) {
    const auto row = [&](int i) {
      return sorted.points[seed.spacePointIndices()[i]].copyFromIndex();
    };
    found.push_back({{row(0), row(1), row(2)}, seed.quality(), seed.vertexZ()});
  }
  return found;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4 && argc != 5) {
    throw std::invalid_argument("usage: acts_seed OPTIONS POINTS RUNS [SEEDS]");
  }
  const Options options(argv[1]);
  std::vector<Point> points;
  std::ifstream file(argv[2], std::ios::binary);
  const std::streamsize bytes = options.flag("strips") ? sizeof(Point) : offsetof(Point, center);
  for (Point p{}; file.read(reinterpret_cast<char*>(&p), bytes);) points.push_back(p);

  Acts::TripletSeeder::Cache cache;
  const std::vector<Seed> seeds = find_seeds(options, points, cache);
  if (argc == 5) {
    std::ofstream(argv[4], std::ios::binary)
        .write(reinterpret_cast<const char*>(seeds.data()), seeds.size() * sizeof(Seed));
  }
  std::cout << seeds.size();
  for (int run = std::stoi(argv[3]); run > 0; --run) {
    const auto start = std::chrono::steady_clock::now();
    find_seeds(options, points, cache);
    std::cout << ' '
              << std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
                     .count();
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
