add_library(firstfault_report STATIC json.cc printable.cc wording.cc)
target_link_libraries(firstfault_report
  PUBLIC firstfault_model absl::time
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::strings fmt::fmt PkgConfig::re2
          PkgConfig::xxhash)
