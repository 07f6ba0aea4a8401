target_sources(dekko_host PRIVATE
  sensor/emva.cpp sensor/emva_spatial.cpp sensor/emva_temporal.cpp sensor/high_pass.cpp
  sensor/options.cpp sensor/simulate.cpp)
target_sources(dekko PRIVATE
  sensor/chain.cpp sensor/frame_sums.cpp sensor/pattern.cpp sensor/redo.cpp sensor/sensor.cpp)

# The header-only samplers. Unlike dekko::dekko this changes the user's own code: it turns off fast
# math and fused multiply-add, as the samplers' bits depend on that.
add_library(dekko_device INTERFACE)
add_library(dekko::device ALIAS dekko_device)
target_include_directories(dekko_device INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(dekko_device INTERFACE cxx_std_20)
target_link_libraries(dekko_device INTERFACE Kokkos::kokkos)
target_compile_options(dekko_device INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${DEKKO_IEEE_FLAGS};${DEKKO_NVCC_IEEE_FLAGS}>")

if(DEKKO_BUILD_DRIVER)
  target_sources(dekko_io PRIVATE
    io/fits_stack.cpp io/image_stack.cpp io/npy_stack.cpp io/sensor_input.cpp io/tiff_stack.cpp)
  target_link_libraries(dekko_io PRIVATE TIFF::TIFF dekko::cfitsio)
  target_sources(dekko_cli PRIVATE cli/simulate_sensor.cpp)
  target_sources(dekko_driver PRIVATE cli/sensor.cpp cli/sensor_emva.cpp)
endif()
