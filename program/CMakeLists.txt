find_package(CLI11 CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)

add_library(firstfault_program STATIC command.cc config_file.cc logging.cc process.cc)
target_compile_definitions(firstfault_program PRIVATE FIRSTFAULT_VERSION="${PROJECT_VERSION}")
target_link_libraries(firstfault_program
  PUBLIC absl::status absl::statusor absl::strings absl::time spdlog::spdlog Threads::Threads
  PRIVATE CLI11::CLI11 tomlplusplus::tomlplusplus firstfault_report)
