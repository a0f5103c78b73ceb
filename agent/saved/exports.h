#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "agent/saved/fields.h"

namespace firstfault {

// What a job printed, taken back out of a notebook or a log service's download.
struct Export {
  struct Line {
    // Where it stands in the file.
    std::uint32_t number;
    // With no newline. It starts with its time, if it has one.
    std::string text;
  };
  struct Record {
    absl::Time time = absl::InfinitePast();
    // Tells pods and log streams apart.
    std::string writer;
    std::string host;
    std::vector<Line> lines;
    // Set in a notebook in which several cells failed.
    std::optional<std::uint32_t> attempt;
  };

  // Oldest first.
  std::vector<Record> records;
  // Some of its JSON is damaged or cut short.
  bool damaged = false;
};

// Null if `text` is an ordinary log. The start of a file is enough to tell.
std::optional<Export> ParseExport(std::string_view text);

// Docker's own records are no export: the decoder reads them itself, and joins their pieces.
bool IsDockerLog(std::string_view text);

// The outputs of a notebook's cells, in the order in which they ran.
std::vector<Export::Record> NotebookOutputs(const Field& notebook);

}  // namespace firstfault
