target_sources(dekko_host PRIVATE
  seeding/cuts.cpp seeding/options.cpp seeding/simulate.cpp seeding/warnings.cpp)
target_sources(dekko PRIVATE
  seeding/confirmation.cpp seeding/explain.cpp seeding/grid.cpp seeding/quality.cpp
  seeding/rows.cpp seeding/search.cpp seeding/seed_finder.cpp seeding/sifted_search.cpp)

if(DEKKO_BUILD_DRIVER)
  target_sources(dekko_io PRIVATE
    io/csv_events.cpp io/event_index.cpp io/seeding_csv.cpp io/seeding_input.cpp)
  target_sources(dekko_cli PRIVATE cli/simulate_seeding.cpp)
  target_sources(dekko_driver PRIVATE cli/seed.cpp)
endif()
