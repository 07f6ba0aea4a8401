#include "core/text.hpp"
#include "dekko/bragg/decoder.hpp"
#include "dekko/bragg/integrator.hpp"
#include "dekko/bragg/simulate.hpp"
#include "dekko/io/bragg_frames.hpp"
#include "verify/device.hpp"

namespace dekko::verify {
namespace {

template <class Pixel>
Job bragg_job(const char* name, bragg::SimulationOptions crystal,
              const bragg::IntegrateOptions& options) {
  crystal.bits = 8 * sizeof(Pixel);
  const auto run = [=](Hashes& hashes) {
    const bragg::Simulation simulation(crystal);
    std::vector<Pixel> counts;
    for (int index = 0; index < crystal.frames; ++index) {
      const std::vector<std::int32_t> frame = simulation.frame(index);
      counts.insert(counts.end(), frame.begin(), frame.end());
    }
    HostTable<bragg::Predictions> rows;
    HostTable<bragg::Setups> setups;
    for (int i = 0; i < simulation.experiments(); ++i) {
      const auto predicted =
          bragg::predict(simulation.experiment(i), {.d_min = crystal.resolution});
      rows.append(predicted.rows);
      setups.append(predicted.setup);
    }
    const View<Pixel> pixels = upload(counts, hashes);
    const auto rows_on_device = upload(rows, hashes);
    const auto setups_on_device = upload(setups, hashes);
    const Shape shape{crystal.frames, crystal.size[1], crystal.size[0]};
    bragg::Integrator integrator(options, simulation.detector());
    bragg::Integrated out;
    integrator.run(ExecutionSpace(), bragg::Frames::of(pixels, shape),
                   bragg::Blocks::of_length(0, crystal.frames, 4),
                   {rows_on_device, setups_on_device}, out);
    add_tables(hashes, out.intensities, out.rocking, out.profiles);
  };
  return {name, run};
}

/// The largest block does not fit on a GPU's chip.
void decode(Hashes& hashes) {
  const ExecutionSpace exec;
  const Shape shape{1, 151, 333};
  const std::vector<std::int32_t> frame =
      bragg::Simulation({.frames = 1, .size = {333, 151}, .resolution = 3, .background = 0.02})
          .frame(0);
  hashes.add("input", frame);
  for (const int bytes : {1, 2, 4}) {
    for (const int block : {1024, 8192, 16384}) {
      const bragg::PixelType type{bytes, false};
      bragg::StoredFrames stored{type, shape, 0, io::pack_chunk(frame, type, block), true, {}};
      stored.pieces = bragg::StoredView(stored).pieces_of_chunk(0, 0, std::ssize(stored.bytes));
      bragg::FrameDecoder decoder;
      decoder.upload(exec, stored);
      add_view(hashes, core::concat("uint", 8 * bytes, "/blocks-of-", block),
               View<const std::byte>(decoder.run(exec).pixels, stored.frame_bytes()));
    }
  }
}

}  // namespace

std::vector<Job> bragg_jobs() {
  return {
      bragg_job<std::int32_t>(
          "integrate-sweep",
          {.frames = 8, .size = {200, 190}, .cell = {30, 35, 40}, .resolution = 3}, {}),
      bragg_job<std::uint16_t>("integrate-stills",
                               {.frames = 2,
                                .oscillation = 0,
                                .size = {200, 190},
                                .cell = {30, 35, 40},
                                .resolution = 3},
                               {}),
      bragg_job<std::int32_t>("integrate-wide-spots",
                              {.frames = 1, .size = {400, 400}, .resolution = 5, .spot_sigma = 3},
                              {.r1 = 12, .r2 = 20, .r3 = 38, .spot_sigma = 3, .min_references = 3}),
      bragg_job<std::int32_t>("integrate-fixed",
                              {.frames = 2, .size = {200, 190}, .resolution = 3.5},
                              {.footprint = bragg::Footprint::fixed,
                               .bandwidth = 0.02,
                               .profile = bragg::Profile::gaussian,
                               .overlap = bragg::Overlap::reject}),
      bragg_job<std::int32_t>("integrate-crowded",
                              {.frames = 1,
                               .size = {220, 190},
                               .cell = {20, 25, 90},
                               .resolution = 3,
                               .halo = 0.1,
                               .ice = 20,
                               .slope = 0.1,
                               .split = 1.5,
                               .misplaced = 0.05},
                              {}),
      {"integrate-decode", decode}};
}

}  // namespace dekko::verify
