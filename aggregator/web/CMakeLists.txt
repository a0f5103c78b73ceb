file(GLOB files CONFIGURE_DEPENDS static/*)
add_custom_command(OUTPUT files.cc
  COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=files.cc
          -DHEADER=aggregator/web/files.h -DTYPE=WebFile -DFUNCTION=WebFiles
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake ${files}
  COMMENT "Embedding the web page"
  VERBATIM)

add_library(firstfault_web_files STATIC ${CMAKE_CURRENT_BINARY_DIR}/files.cc)
target_sources(firstfault_aggregator PRIVATE routes.cc)
target_link_libraries(firstfault_aggregator PRIVATE firstfault_web_files)
