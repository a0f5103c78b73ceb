firstfault_sources(sources .)
add_library(firstfault_upgrade STATIC ${sources})
target_link_libraries(firstfault_upgrade PUBLIC firstfault_decoder PRIVATE firstfault_retired)
