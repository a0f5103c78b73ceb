#pragma once

#include <span>
#include <string_view>

namespace firstfault {

struct WebFile {
  std::string_view name;
  std::string_view content;
};

// The files in static/. cmake/Embed.cmake writes the definition.
std::span<const WebFile> WebFiles();

}  // namespace firstfault
