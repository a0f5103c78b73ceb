add_executable(firstfault
  child.cc console.cc decode_command.cc log_reader.cc main.cc offline_logs.cc progress.cc
  query_client.cc query_commands.cc query_tables.cc relay.cc run_command.cc run_results.cc
  torchrun_logs.cc)
target_link_libraries(firstfault PRIVATE firstfault_query firstfault_uplink)
