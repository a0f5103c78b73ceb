add_library(firstfault_report STATIC
  alerts.cc attempts.cc build.cc conclusions.cc coverage.cc gather.cc groups.cc json.cc meanings.cc
  merge.cc order.cc printable.cc process.cc text.cc wording.cc writer.cc)
target_link_libraries(firstfault_report
  PUBLIC firstfault_model absl::time
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::strings fmt::fmt PkgConfig::re2
          PkgConfig::xxhash)
