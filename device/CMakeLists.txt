# The header-only device library. Builds alone or as a subdirectory, and needs no compiler.
cmake_minimum_required(VERSION 3.22)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(firstfault_device LANGUAGES NONE)
endif()

add_library(firstfault_device INTERFACE)
add_library(firstfault::device ALIAS firstfault_device)
set_target_properties(firstfault_device PROPERTIES EXPORT_NAME device)
target_include_directories(firstfault_device INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:include>)
# Not cuda_std_17 as well: that breaks C++ targets in projects that enable CUDA in only one folder.
# nvcc defaults to C++17.
target_compile_features(firstfault_device INTERFACE cxx_std_17)

install(DIRECTORY include/firstfault DESTINATION include COMPONENT device)
install(TARGETS firstfault_device EXPORT firstfault COMPONENT device)
install(EXPORT firstfault
  FILE firstfault-config.cmake
  NAMESPACE firstfault::
  DESTINATION share/cmake/firstfault
  COMPONENT device)
