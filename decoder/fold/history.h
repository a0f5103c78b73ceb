#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "decoder/formats/grammar.h"
#include "decoder/lines/origin.h"
#include "model/limits.h"

namespace firstfault {

// The latest raw lines that were not assert lines. They are parsed only when a failure asks what
// came before it, so quiet text costs no work per line.
class History {
 public:
  // Takes whole lines, which must stay where they are until Own is called.
  void Append(std::string_view lines) {
    if (lines.empty()) return;
    if (borrowed_.data() + borrowed_.size() != lines.data()) Own();
    borrowed_ = {lines.data() - borrowed_.size(), borrowed_.size() + lines.size()};
  }
  void Own();

  // Replaces the text with some that may start inside a line, if it is `cut`.
  void Reset(std::string_view text, bool cut);

  std::string_view Tail(std::size_t bytes) const;

  // What the writer printed last, latest first, with nothing left out.
  std::vector<std::string> Previous(const Grammar& grammar, const Origin& writer,
                                    std::size_t most) const;

  // The writer's last few ordinary lines, earliest first. `glued` is what came before the failure
  // on its own line.
  std::vector<std::string> Context(const Grammar& grammar, const Origin& writer,
                                   std::string_view glued) const;

  // The last ordinary lines before `launcher` told of an exit, earliest first. Those that are known
  // to be another worker's than `local_rank`'s, or than its speaker's, are left out.
  std::vector<std::string> LastLines(const Grammar& grammar, const Origin& launcher,
                                     std::optional<std::uint32_t> local_rank) const;

 private:
  enum class Indented : std::uint8_t { kWanted, kUnwanted };

  template <class Visit>
  void WalkBack(const Grammar& grammar, const Origin& writer, Indented indented, Visit visit) const;

  std::string_view WholeLines() const;
  void Copy() const;

  mutable std::string text_;
  // Of all the lines before `borrowed_`, kept or not.
  std::uint64_t size_ = 0;
  // The latest lines. Most are out of date before anyone asks, and are never copied.
  std::string_view borrowed_;
  // So many of their bytes are in `text_` too.
  mutable std::size_t copied_ = 0;
};

}  // namespace firstfault
