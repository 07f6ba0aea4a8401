target_sources(dekko_host PRIVATE
  topo/angles.cpp topo/geometry.cpp topo/grid.cpp topo/grid_blocks.cpp topo/link_kinds.cpp
  topo/links.cpp topo/options.cpp topo/prepare.cpp topo/simulate.cpp topo/warnings.cpp)
target_sources(dekko PRIVATE
  topo/clusterer.cpp topo/detector.cpp topo/groups.cpp topo/grow.cpp topo/import.cpp
  topo/maxima.cpp topo/moments.cpp topo/near_axis.cpp topo/rows.cpp topo/significance.cpp
  topo/split.cpp topo/summary.cpp)

if(DEKKO_BUILD_DRIVER)
  target_sources(dekko_io PRIVATE io/topo_files.cpp)
  target_sources(dekko_cli PRIVATE cli/simulate_topo.cpp)
  target_sources(dekko_driver PRIVATE cli/cluster.cpp)
endif()
