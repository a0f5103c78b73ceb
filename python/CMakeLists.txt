# The Python package. The build folder gets it where an installation does, so that `firstfault run`
# finds it in both. This folder also configures by itself, with no dependency but the compilers.
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(firstfault_python LANGUAGES CXX)
  add_subdirectory(../device device EXCLUDE_FROM_ALL)
endif()
set(stage ${PROJECT_BINARY_DIR}/lib/firstfault/python/firstfault)
get_filename_component(root ${CMAKE_CURRENT_SOURCE_DIR}/.. ABSOLUTE)
set(destination lib/firstfault/python/firstfault)

# Loaded with ctypes, so one build serves every Python and PyTorch. It has no sanitizer, which
# Python could not load. It names no C library, so it takes the job's, though that may be older.
add_library(firstfault_probe MODULE
  native/connection.cc native/launch.cc native/old_hosts.cc native/quiet_thread.cc
  native/stack_dump.cc native/stack_line.cc native/stacks.cc)
set_target_properties(firstfault_probe PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${stage} OUTPUT_NAME probe CXX_VISIBILITY_PRESET hidden)
target_include_directories(firstfault_probe PRIVATE ${root})
target_compile_features(firstfault_probe PRIVATE cxx_std_20)
target_compile_options(firstfault_probe PRIVATE -O2 -fno-sanitize=all -fno-sized-deallocation)
target_link_options(firstfault_probe PRIVATE -fno-sanitize=all -nodefaultlibs
  LINKER:--wrap=memfd_create,--wrap=_ZSt24__throw_out_of_range_fmtPKcz)
target_link_libraries(firstfault_probe PRIVATE firstfault::device stdc++ gcc_s gcc)
install(TARGETS firstfault_probe DESTINATION ${destination})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/firstfault
     firstfault/*.py firstfault/py.typed)
foreach(source IN LISTS sources)
  set(original ${CMAKE_CURRENT_SOURCE_DIR}/firstfault/${source})
  add_custom_command(OUTPUT ${stage}/${source} DEPENDS ${original} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E copy ${original} ${stage}/${source})
  list(APPEND staged ${stage}/${source})
  get_filename_component(folder ${source} DIRECTORY)
  install(FILES ${original} DESTINATION ${destination}/${folder})
endforeach()

find_program(FIRSTFAULT_NVCC nvcc PATHS /usr/local/cuda/bin DOC "Builds the probe's check kernel")
if(FIRSTFAULT_NVCC)
  add_custom_command(OUTPUT ${stage}/checks.fatbin DEPENDS native/checks.cu DEPFILE checks.d VERBATIM
    COMMAND ${FIRSTFAULT_NVCC} -fatbin -std=c++17 -arch=all-major -Wno-deprecated-gpu-targets
            -I${root} -I${root}/device/include -MD -MF checks.d -o ${stage}/checks.fatbin
            ${CMAKE_CURRENT_SOURCE_DIR}/native/checks.cu)
  list(APPEND staged ${stage}/checks.fatbin)
  install(FILES ${stage}/checks.fatbin DESTINATION ${destination})
else()
  message(STATUS "No nvcc: the probe will print stacks, but check no values")
endif()

add_custom_target(firstfault_python_package ALL DEPENDS ${staged} firstfault_probe)
