find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

firstfault_sources(sources . evidence fast fold formats read)
add_library(firstfault_decoder STATIC ${sources})
target_link_libraries(firstfault_decoder
  PUBLIC firstfault_model firstfault_state firstfault::device absl::flat_hash_map absl::flat_hash_set
         absl::inlined_vector absl::statusor absl::strings absl::time PkgConfig::re2
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json PkgConfig::xxhash)
target_include_directories(firstfault_decoder SYSTEM
  PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
# Most of what is hashed is a few bytes long.
target_compile_definitions(firstfault_decoder PRIVATE XXH_INLINE_ALL)
# Those that fast/instruction_set.h never chooses.
target_compile_definitions(firstfault_decoder
  PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# Each includes itself, once for each instruction set.
set_source_files_properties(fast/prefilter.cc fast/template_match.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
