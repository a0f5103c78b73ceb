find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_library(firstfault_decoder STATIC
  assert_lines.cc decoder.cc device_record.cc dialects.cc envelope.cc grammar.cc history.cc
  host_blocks.cc host_lines.cc interpreter.cc ledger.cc ledger_state.cc pattern.cc prefilter.cc
  prefixes.cc shape.cc shape_run.cc shapes.cc site_text.cc sites.cc text.cc thread_set.cc)
target_link_libraries(firstfault_decoder
  PUBLIC firstfault_state firstfault::device absl::flat_hash_map absl::flat_hash_set absl::statusor
         absl::strings absl::time PkgConfig::re2
  PRIVATE fmt::fmt hwy::hwy nlohmann_json::nlohmann_json PkgConfig::xxhash)
# Each includes itself, once for each instruction set.
set_source_files_properties(prefilter.cc shape_run.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
