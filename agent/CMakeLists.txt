find_package(nlohmann_json CONFIG REQUIRED)

firstfault_sources(sources find follow jobs kernel naming read send)
list(FILTER sources EXCLUDE REGEX /uplink.cc$)
add_library(firstfault_logs STATIC ${sources})
target_link_libraries(firstfault_logs
  PUBLIC firstfault_upgrade firstfault_base PkgConfig::xxhash ZLIB::ZLIB)

# The shared libarchive would load libxml2 and ICU at every start, for formats that we do not read.
# Nettle and libcsv stay shared, as their licence (the LGPL) prefers.
firstfault_sources(sources saved)
add_library(firstfault_saved STATIC ${sources})
target_link_libraries(firstfault_saved
  PUBLIC firstfault_logs
  PRIVATE nlohmann_json::nlohmann_json csv libarchive.a libbz2.a liblz4.a liblzma.a libzstd.a nettle)

add_library(firstfault_uplink STATIC send/uplink.cc)
target_link_libraries(firstfault_uplink PUBLIC firstfault_logs firstfault_rpc PRIVATE firstfault_ingest)

add_executable(firstfault-agent agent.cc main.cc)
target_link_libraries(firstfault-agent PRIVATE firstfault_uplink)
