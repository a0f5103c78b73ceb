# Uses an installed firstfault if there is one, and otherwise fetches FIRSTFAULT_SOURCE.
cmake_minimum_required(VERSION 3.24)
project(gather LANGUAGES CXX CUDA)

set(FIRSTFAULT_SOURCE ${CMAKE_CURRENT_SOURCE_DIR}/../../.. CACHE PATH "A checkout of firstfault")
find_package(firstfault QUIET)
if(NOT firstfault_FOUND)
  include(FetchContent)
  FetchContent_Declare(firstfault SOURCE_DIR ${FIRSTFAULT_SOURCE})
  FetchContent_MakeAvailable(firstfault)
endif()

add_executable(gather gather.cu)
target_link_libraries(gather PRIVATE firstfault::device)
