target_sources(dekko_host PRIVATE
  bragg/frames.cpp bragg/geometry.cpp bragg/options.cpp bragg/predict.cpp bragg/simulate.cpp)
target_sources(dekko PRIVATE
  bragg/combine.cpp bragg/decoder.cpp bragg/fit.cpp bragg/integrator.cpp bragg/layout.cpp
  bragg/learning.cpp bragg/stencils.cpp bragg/summation.cpp)

if(DEKKO_BUILD_DRIVER)
  find_path(GEMMI_INCLUDE_DIR gemmi/mtz.hpp REQUIRED)
  target_sources(dekko_io PRIVATE
    io/bragg_frames.cpp io/dials_experiments.cpp io/dials_writer.cpp io/frame_sources.cpp
    io/linked_files.cpp io/pack_chunk.cpp io/space_groups.cpp io/unmerged_mtz.cpp
    io/xds_parameters.cpp)
  target_include_directories(dekko_io SYSTEM PRIVATE ${GEMMI_INCLUDE_DIR})
  target_link_libraries(dekko_io PRIVATE dekko::lz4 Threads::Threads
    $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
    $<TARGET_NAME_IF_EXISTS:dekko::gemmi_cpp>)
  target_sources(dekko_cli PRIVATE
    cli/integrate_input.cpp cli/integrate_rows.cpp cli/simulate_bragg.cpp)
  target_sources(dekko_driver PRIVATE cli/integrate.cpp)
endif()
