add_library(firstfault_tailer STATIC
  checkpoints.cc coverage_book.cc file_names.cc finder.cc folders.cc follower.cc job_files.cc log.cc
  log_file.cc log_flags.cc naming.cc notifier.cc outbox.cc pacing.cc scheduler.cc segment.cc
  state_store.cc tailer.cc)
target_link_libraries(firstfault_tailer
  PUBLIC firstfault_decoder firstfault_program firstfault_report PkgConfig::xxhash ZLIB::ZLIB)

add_library(firstfault_uplink STATIC uplink.cc)
target_link_libraries(firstfault_uplink PUBLIC firstfault_tailer firstfault_rpc PRIVATE firstfault_ingest)

add_executable(firstfault-agent agent.cc main.cc)
target_link_libraries(firstfault-agent PRIVATE firstfault_uplink)
