# Other builds compile them too, so that they are linted and cannot rot.
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cc)
set(libraries firstfault_test_support firstfault_saved firstfault_ingest)
if(NOT FIRSTFAULT_FUZZ)
  add_library(fuzzers OBJECT ${sources})
  target_link_libraries(fuzzers PRIVATE ${libraries})
  # In one batch, each needs an entry point of its own.
  set_target_properties(fuzzers PROPERTIES UNITY_BUILD_UNIQUE_ID LLVMFuzzerTestOneInput)
  return()
endif()

add_custom_target(fuzzers)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE ${libraries})
  add_dependencies(fuzzers ${name})
endforeach()
target_sources(ingest_fuzzer PRIVATE
  ${PROJECT_SOURCE_DIR}/aggregator/ingest/repair.cc ${PROJECT_SOURCE_DIR}/aggregator/store/bounds.cc)
