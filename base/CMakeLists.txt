find_package(CLI11 CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)

add_library(firstfault_text STATIC printable.cc text.cc)
target_link_libraries(firstfault_text PRIVATE fmt::fmt PkgConfig::xxhash)

add_library(firstfault_base STATIC command.cc config_file.cc duration.cc json.cc logging.cc process.cc)
target_compile_definitions(firstfault_base PRIVATE FIRSTFAULT_VERSION="${PROJECT_VERSION}")
target_link_libraries(firstfault_base
  PUBLIC absl::status absl::statusor absl::strings absl::time firstfault_text spdlog::spdlog
         Threads::Threads
  PRIVATE CLI11::CLI11 protobuf::libprotobuf tomlplusplus::tomlplusplus)
