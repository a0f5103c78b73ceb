
add_executable(unit_tests
  checkpoints_test.cc device_record_test.cc evidence_test.cc gather_test.cc job_watch_test.cc
  json_test.cc kernel_lines_test.cc progress_test.cc property_test.cc reasons_test.cc rules_test.cc
  titles_test.cc verdict_test.cc watcher_test.cc)
target_compile_definitions(unit_tests PRIVATE LOGS_DIR="${PROJECT_SOURCE_DIR}/tests/logs")
target_compile_options(unit_tests PRIVATE ${quick_to_compile})
target_link_libraries(unit_tests
  PRIVATE firstfault_logs firstfault_test_support GTest::gmock GTest::gtest_main)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)
