find_package(nlohmann_json CONFIG REQUIRED)

# What reads one line. The build itself uses it, to check and compile the built-in rules.
firstfault_sources(sources lines formats)
add_library(firstfault_formats STATIC ${sources})
target_link_libraries(firstfault_formats
  PUBLIC firstfault_rules firstfault_state firstfault::device absl::flat_hash_map absl::flat_hash_set
         absl::time
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

add_executable(precompile-rules precompile/main.cc)
target_link_libraries(precompile-rules PRIVATE firstfault_formats fmt::fmt)
set_target_properties(precompile-rules PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(compiled ${PROJECT_BINARY_DIR}/generated/compiled_rules.cc)
add_custom_command(OUTPUT ${compiled} DEPENDS precompile-rules VERBATIM
  COMMAND precompile-rules ${compiled})
set_source_files_properties(${compiled} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                                                   COMPILE_OPTIONS -Wno-trigraphs)

firstfault_sources(sources . fold records scan)
add_library(firstfault_decoder STATIC ${sources} ${compiled})
target_link_libraries(firstfault_decoder PUBLIC firstfault_formats PRIVATE fmt::fmt PkgConfig::xxhash)
# Most of what is hashed is a few bytes long.
target_compile_definitions(firstfault_decoder PRIVATE XXH_INLINE_ALL)
