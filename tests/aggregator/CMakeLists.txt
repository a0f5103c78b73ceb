add_executable(store_test store_test.cc)
target_link_libraries(store_test PRIVATE firstfault_aggregator GTest::gmock GTest::gtest_main)
target_compile_options(store_test PRIVATE ${quick_to_compile})
# One test, so that PostgreSQL starts once.
add_test(NAME store
  COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/with_postgres.py $<TARGET_FILE:store_test>)

add_executable(delivery_tests
  by_cause_test.cc committer_test.cc deliverer_test.cc upgrade_test.cc uplink_test.cc)
target_link_libraries(delivery_tests
  PRIVATE firstfault_aggregator firstfault_retired firstfault_uplink GTest::gmock GTest::gtest_main)
target_compile_options(delivery_tests PRIVATE ${quick_to_compile})
gtest_discover_tests(delivery_tests DISCOVERY_MODE PRE_TEST)

add_executable(cluster_load ../bench/cluster_load.cc)
target_link_libraries(cluster_load PRIVATE firstfault_ingest firstfault_base firstfault_rpc)
