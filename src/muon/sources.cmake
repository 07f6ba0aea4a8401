target_sources(dekko_host PRIVATE
  muon/complaints.cpp muon/covariance.cpp muon/options.cpp muon/simulate.cpp muon/space_point.cpp)
target_sources(dekko PRIVATE muon/container.cpp muon/delay_check.cpp muon/segment_finder.cpp)

if(DEKKO_BUILD_DRIVER)
  target_sources(dekko_io PRIVATE io/muon_csv.cpp io/muon_input.cpp)
  target_sources(dekko_cli PRIVATE cli/simulate_muon.cpp)
  target_sources(dekko_driver PRIVATE cli/segments.cpp)
endif()
