#include "agent/send/saved_bytes.h"

#include <algorithm>
#include <span>

#include "agent/follow/open_file.h"

namespace firstfault {
namespace {

// A secret that a mark has cut in two cannot be recognised, so only whole lines stay legible.
void HideInExcerpt(const Secrets& secrets, bool starts_a_line, std::string& text) {
  secrets.Overwrite(text, '\0');
  for (std::size_t start = 0; start < text.size(); starts_a_line = true) {
    const std::size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::span<char> line(text.data() + start, end - start);
    if (!starts_a_line || end == text.size() || std::ranges::any_of(line, IsBlurred))
      std::ranges::transform(line, line.begin(), Blurred);
    start = end + 1;
  }
}

void HideInMark(const Secrets& secrets, v1::Mark& mark) {
  HideInExcerpt(secrets, true, *mark.mutable_head());
  HideInExcerpt(secrets, mark.tail().size() == mark.size(), *mark.mutable_tail());
}

void HideInDecoder(const Secrets& secrets, v1::DecoderState& decoder) {
  v1::InterpreterState& interpreter = *decoder.mutable_interpreter();
  for (std::string* text :
       {decoder.mutable_unfinished_line(), decoder.mutable_long_line_prefix(),
        interpreter.mutable_partial_stdout(), interpreter.mutable_partial_stderr()}) {
    secrets.Overwrite(*text, kSecretFiller);
  }
  for (auto& [key, block] : *interpreter.mutable_blocks())
    secrets.Overwrite(*block.mutable_text(), kSecretFiller);
}

void HideInSegment(const Secrets& secrets, v1::SegmentState& segment) {
  HideInMark(secrets, *segment.mutable_mark());
  HideInDecoder(secrets, *segment.mutable_decoder());
  if (!segment.has_holes()) return;
  HideInMark(secrets, *segment.mutable_holes()->mutable_mark());
  HideInDecoder(secrets, *segment.mutable_holes()->mutable_decoder());
}

}  // namespace

void HideSecretsInBytes(const Secrets& secrets, v1::Checkpoint& state) {
  for (v1::LogState& log : *state.mutable_logs()) {
    for (v1::FileState& file : *log.mutable_files()) {
      if (file.has_current()) HideInSegment(secrets, *file.mutable_current());
      for (v1::SegmentState& retired : *file.mutable_retired()) HideInSegment(secrets, retired);
      for (v1::Mark& finished : *file.mutable_finished()) HideInMark(secrets, finished);
    }
  }
}

}  // namespace firstfault
