#include "decoder/fold/sites.h"

#include <algorithm>

#include "decoder/formats/site_text.h"
#include "model/limits.h"

namespace firstfault {
namespace {

void AddMessage(const v1::Finding& line, v1::Finding& known) {
  if (!line.has_message() || line.message() == known.message()) return;
  if (!known.has_message()) {
    known.set_message(line.message());
    *known.mutable_values() = line.values();
    return;
  }
  const auto& later = known.later_messages();
  if (later.size() == limits::kLaterMessages ||
      std::find(later.begin(), later.end(), line.message()) != later.end()) {
    return;
  }
  known.add_later_messages(line.message());
}

}  // namespace

bool Absorb(const v1::Finding& line, v1::Finding& known) {
  AddMessage(line, known);
  const bool confirms = known.printf_only() && !line.printf_only();
  const bool unwrapped = known.printf_only() == line.printf_only() &&
                         known.condition().find('\n') != std::string::npos &&
                         line.condition().find('\n') == std::string::npos;
  if (confirms || unwrapped) {
    if (confirms) known.clear_printf_only();
    if (line.has_condition()) known.set_condition(line.condition());
    if (line.has_function() && confirms) known.set_function(line.function());
    if (!known.has_token()) known.set_dialect(line.dialect());
  }
  const bool renames =
      known.lines() == 1 && IsBetterName(line.file(), known.file(), known.seen().line() == 1);
  if (renames) {
    known.set_file(line.file());
    if (line.has_function()) known.set_function(line.function());
  }
  const bool adds_token = line.has_token() && !known.has_token();
  if (adds_token) {
    known.set_token(line.token());
    known.set_dialect(line.dialect());
    known.set_gpu_time_ns(line.gpu_time_ns());
    if (line.has_device()) known.set_device(line.device());
    if (line.has_group()) known.set_group(line.group());
    if (line.has_launch()) *known.mutable_launch() = line.launch();
  }
  return confirms || unwrapped || renames || adds_token;
}

}  // namespace firstfault
