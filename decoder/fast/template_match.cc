#include "decoder/fast/template_match.h"

#include <cstring>

#include "base/text.h"
#include "decoder/fast/instruction_set.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decoder/fast/template_match.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace firstfault::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Bytes = hn::CappedTag<std::uint8_t, LineTemplate::kPadding>;

HWY_INLINE auto VectorAt(const char* at) {
  return hn::LoadU(Bytes(), reinterpret_cast<const std::uint8_t*>(at));
}

// Whether [at, end) starts with the `size` bytes of `fixed`, which is padded. A call of memcmp
// costs more than the comparison.
HWY_INLINE bool StartsWith(const char* at, const char* end, const char* fixed, std::size_t size) {
  const Bytes d;
  const std::size_t lanes = hn::Lanes(d);
  const auto room = static_cast<std::size_t>(end - at);
  if (size < lanes) {
    if (HWY_UNLIKELY(room < lanes)) return room >= size && std::memcmp(at, fixed, size) == 0;
    return hn::AllFalse(d, hn::AndNot(hn::Eq(VectorAt(at), VectorAt(fixed)), hn::FirstN(d, size)));
  }
  if (room < size) return false;
  auto difference = hn::Xor(VectorAt(at + size - lanes), VectorAt(fixed + size - lanes));
  for (std::size_t i = 0; i + lanes < size; i += lanes) {
    difference = hn::Or(difference, hn::Xor(VectorAt(at + i), VectorAt(fixed + i)));
  }
  return hn::AllTrue(d, hn::Eq(difference, hn::Zero(d)));
}

// The end of the line at `at` if it has this template, else null.
HWY_INLINE const char* MatchLine(const LineTemplate& form, const char* at, const char* end,
                                 Coordinates& coordinates, std::uint32_t& seconds) {
  const char* fixed = form.fixed();
  for (const LineTemplate::Step* step = form.steps();; ++step) {
    if (!StartsWith(at, end, fixed, step->fixed_bytes)) return nullptr;
    at += step->fixed_bytes;
    fixed += step->fixed_bytes;
    if (step->field == LineTemplate::kEnd) return at;
    if (!IsDigit(*at)) return nullptr;
    if (step->field == LineTemplate::kIgnored) {
      while (IsDigit(*++at)) {
      }
      continue;
    }
    const char* const digits = at;
    std::uint32_t number = *at - '0';
    while (IsDigit(*++at)) number = number * 10 + (*at - '0');
    if (step->field != LineTemplate::kSeconds) {
      coordinates[step->field] = number;
    } else if (at - digits == 2 && number < 60) {
      seconds = number;
    } else {
      return nullptr;
    }
  }
}

void MatchRun(const LineTemplate& form, std::string_view text, TemplateMatch& run) {
  const Bytes d;
  const char* at = text.data();
  const char* const end = at + text.size();
  run.lines = run.spacer_lines = run.spacer_bytes = 0;
  for (; run.lines < TemplateMatch::kMostLines && at != end; ++run.lines) {
    Coordinates& coordinates = run.coordinates[run.lines] = {};
    std::uint32_t seconds = 0;
    const char* line =
        form.spacer() != nullptr ? MatchLine(*form.spacer(), at, end, coordinates, seconds) : at;
    if (line == nullptr) line = at;
    const auto space = static_cast<std::size_t>(line - at);
    if (space > LineTemplate::kLongestSpacer || line == end) break;
    const char* const line_end = MatchLine(form, line, end, coordinates, seconds);
    if (line_end == nullptr) break;

    if (space > 0) {
      char* const copy = &run.spacers[run.spacer_bytes];
      if (HWY_LIKELY(static_cast<std::size_t>(end - line) >= hn::Lanes(d))) {
        for (std::size_t i = 0; i < space; i += hn::Lanes(d)) {
          hn::StoreU(VectorAt(at + i), d, reinterpret_cast<std::uint8_t*>(copy + i));
        }
      } else {
        std::memcpy(copy, at, space);
      }
      run.spacer_bytes += space;
      ++run.spacer_lines;
    }
    if (run.lines == 0) run.first_seconds = seconds;
    run.last_seconds = seconds;
    at = line_end;
  }
  run.bytes = at - text.data();
}

}  // namespace firstfault::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace firstfault {

bool TemplateMatch::Match(const LineTemplate& form, std::string_view text) {
  FIRSTFAULT_DISPATCH(MatchRun)(form, text, *this);
  return lines > 0;
}

}  // namespace firstfault
#endif
