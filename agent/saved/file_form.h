#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace firstfault {

// How a saved file is to be read.
struct FileForm {
  enum class Kind : std::uint8_t {
    kText,
    // A notebook, or a log service's download.
    kExport,
    kFlightDump,
    // Settings, weights and the like, which are passed over.
    kOther,
  };
  Kind kind;
  // Why a failure in it may be missed, if one may.
  std::string doubt;
};

// `start` is the file's first piece of text. A file that was `named` is never passed over.
FileForm FormOf(std::string_view path, bool named, std::string_view start);

}  // namespace firstfault
