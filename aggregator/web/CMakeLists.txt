file(GLOB files CONFIGURE_DEPENDS static/*)
add_custom_command(OUTPUT files.cc
  COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=files.cc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${files}
  COMMENT "Embedding the web page"
  VERBATIM)

add_library(firstfault_web_files STATIC ${CMAKE_CURRENT_BINARY_DIR}/files.cc)
target_sources(firstfault_aggregator PRIVATE routes.cc)
target_link_libraries(firstfault_aggregator PRIVATE firstfault_web_files)
