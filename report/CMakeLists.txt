firstfault_sources(sources . words attempts progress cause compose render)
add_library(firstfault_report STATIC ${sources})
target_link_libraries(firstfault_report
  PUBLIC firstfault_model
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::strings fmt::fmt PkgConfig::re2)
