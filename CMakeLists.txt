cmake_minimum_required(VERSION 3.25)
project(firstfault VERSION 0.3.0 LANGUAGES CXX
        DESCRIPTION "Finds the rank, line and values of a GPU job's first failure")

# A project that fetches this one gets the device library alone, and needs none of the packages.
option(FIRSTFAULT_BUILD_PROGRAMS "Build the CLI, agent and aggregator" ${PROJECT_IS_TOP_LEVEL})
option(FIRSTFAULT_BUILD_TESTS "Build the tests and benchmarks" OFF)

include(GNUInstallDirs)
add_subdirectory(device)
if(NOT FIRSTFAULT_BUILD_PROGRAMS)
  return()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Protobuf's headers take longer to compile and lint than our code does, so each is read once for
# many files.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile files in batches")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 11)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
# Every shared library costs start-up time and memory.
add_link_options(LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR})
include(cmake/Dependencies.cmake)

# Sets `variable` to the sources in these folders, so that a new file needs no edit here.
macro(firstfault_sources variable)
  set(patterns ${ARGN})
  list(TRANSFORM patterns APPEND /*.cc)
  file(GLOB ${variable} CONFIGURE_DEPENDS ${patterns})
endmacro()

foreach(folder proto base model rules decoder upgrade report rpc agent aggregator python cli)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(deploy/packages)

if(FIRSTFAULT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
