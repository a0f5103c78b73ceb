#include "decoder/formats/dialects.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "decoder/formats/site_text.h"
#include "model/limits.h"

namespace firstfault {
namespace {

enum Trait : unsigned {
  // "FILE:LINE: FUNCTION: " comes before the match. RE2 is several times faster without it.
  kSiteBefore = 1,
  // The line starts with [CUDA_KERNEL_ASSERT].
  kTagged = 2,
  // The driver prints its own line for the same thread.
  kHasTwin = 4,
  // The job goes on.
  kWarning = 8,
  // The `file` group is the first thing on the line, so other output may be glued to it.
  kFileFirst = 16,
};

// The groups are file, line, function, condition, message, block and thread.
struct DialectRow {
  const char* name;
  // Any piece of such a line that could be told from other text has one of these.
  std::array<const char*, 2> signs;
  const char* pattern;
  unsigned traits;
};

#define XYZ R"(\d+,\d+,\d+)"
// A terminal that wraps a line drops the space at the break.
#define BLOCK_AND_THREAD \
  R"(block: ?\[(?P<block>)" XYZ R"()\], ?thread: ?\[(?P<thread>)" XYZ R"()\])"

constexpr DialectRow kDialects[] = {
    // NVIDIA's driver, for CUDA C++, Triton, Inductor, Kokkos, MLIR and Taichi:
    // a.cu:7: f: block: [0,0,0], thread: [1,0,0] Assertion `i < n` failed.
    {"driver",
     {"], thread: [", "Assertion `"},
     BLOCK_AND_THREAD R"( ?Assertion ?`(?P<condition>(?s:.*?))`\s*failed\.)",
     kSiteBefore},
    // [CUDA_KERNEL_ASSERT] a.cu:7: f: block: [0,0,0], thread: [1,0,0]: Assertion failed: `c`: text
    // [CUDA_KERNEL_ASSERT] a.cu:7, block: [0,0,0], thread: [1,0,0]: Assertion failed: `c`: text
    {"pytorch",
     {"[CUDA_KERNEL_ASSERT]", "Assertion failed: "},
     BLOCK_AND_THREAD R"(: ?Assertion failed: ?`(?P<condition>.*?)`(?:: ?(?P<message>.*))?\s*$)",
     kSiteBefore | kTagged | kHasTwin},
    // [CUDA_KERNEL_ASSERT] a.cu:7: Assertion failed: `c`: block: [0,0,0], thread: [1,0,0] text
    {"pytorch",
     {"Assertion failed: "},
     R"(Assertion failed: `(?P<condition>.*?)`: )" BLOCK_AND_THREAD R"(:? ?(?P<message>.*))",
     kSiteBefore | kTagged | kHasTwin},
    // a.hip:7: f: Device-side assertion `i < n' failed.
    {"rocm",
     {"-side assert"},
     R"(Device-side assertion `(?P<condition>.*?)' failed\.)",
     kSiteBefore},
    // a.py:7: f: global id: [2,0,0], local id: [2,0,0] Assertion `i < n` failed.
    {"xpu",
     {"Assertion `"},
     R"(global id: \[(?P<block>)" XYZ R"()\], local id: \[(?P<thread>)" XYZ
     R"()\] Assertion `(?P<condition>.*?)` failed\.?)",
     kSiteBefore},
    // Error: a.cu:7 Assertion `id < N` failed. text
    {"paddle",
     {"Assertion `"},
     R"((?:Error|Exception): (?P<file>\S+):(?P<line>\d+) Assertion `(?P<condition>.*?)` failed\.? ?(?P<message>.*))",
     0},
    // DeepEP and DeepGEMM:
    // Assertion failed: a.cu:7, condition: i < n
    {"deepep",
     {"Assertion failed: "},
     R"(Assertion failed: (?P<file>\S+):(?P<line>\d+), condition: (?P<condition>.*\S))",
     0},
    // a.cuh:7 in function f (thread (1,0,0), block (2,1,0)): text
    {"transformer-engine",
     {"), block ("},
     R"((?P<file>\S+):(?P<line>\d+) in function (?P<function>.*?) \(thread \((?P<thread>)" XYZ
     R"()\), block \((?P<block>)" XYZ R"()\)\): (?P<message>.*))",
     kFileFirst | kHasTwin},
    // a.cu:7: ERROR: CUDA kernel f has no device code compatible with CUDA arch 520. ...
    {"llama.cpp",
     {"has no device code"},
     R"((?P<file>\S+):(?P<line>\d+): ERROR: )"
     R"((?P<message>\w+ kernel (?P<function>\S+) has no device code.*))",
     kFileFirst},
    // EmbeddingBoundsCheck (VBE false): (at least one) Out of bounds access for batch: 3, ...
    {"fbgemm",
     {"EmbeddingBoundsCheck"},
     R"((?P<condition>EmbeddingBoundsCheck)(?: \(VBE \w+\))?: )"
     R"((?P<message>(?:\(at least one\)|[Oo]ut of bounds|the last element)[^%]*)$)",
     kWarning},
    // FATAL: FlashAttention requires building with sm version sm80-sm90, but was built for < 8.0!
    {"flash-attention",
     {"FATAL: FlashAttention"},
     R"(FATAL: (?P<condition>FlashAttention requires building with [^!]*)!)",
     kWarning},
};

#undef BLOCK_AND_THREAD
#undef XYZ

bool IsTorn(std::string_view text) {
  // Digits keep out the format strings that compilers quote.
  static const Pattern kTorn(
      R"(\d\] Assertion `|\d\]: Assertion failed: `|\[CUDA_KERNEL_ASSERT\] [^\s"%]+:\d|)"
      R"(:\d+: .*(?:Device-side assertion `|block: \[[\d,]+\], thread: \[(?:[\d,]*|[\d,]+\] A\w* ?)$))");
  return kTorn.In(text);
}

// Whether a field has swallowed the start of another record.
bool HoldsAnotherRecord(std::string_view field) {
  return Contains(field, "] Assertion `") || Contains(field, "], thread: [") ||
         Contains(field, "Device-side assertion `") || Contains(field, "[CUDA_KERNEL_ASSERT]") ||
         (Contains(field, "Assertion failed: ") && Contains(field, ", condition: "));
}

bool ReadSite(const Pattern::Match& match, unsigned traits, std::string_view head,
              AssertRecord& record) {
  v1::Finding& finding = record.finding;
  std::optional<std::string_view> file = match.Text("file");
  std::optional<std::string_view> function = match.Text("function");
  std::optional<std::uint32_t> line = match.Number("line");
  record.before = head;
  if ((traits & kSiteBefore) != 0) {
    const std::optional<SiteText> site = SplitSite(head);
    if (!site || ((traits & kTagged) != 0 && !site->before.ends_with("[CUDA_KERNEL_ASSERT] "))) {
      return false;
    }
    file = site->file;
    line = site->line;
    function = site->function;
    record.before = site->before.substr(0, site->before.rfind("[CUDA_KERNEL_ASSERT] "));
  } else if ((traits & kFileFirst) != 0) {
    file = TrailingFile({head.data(), head.size() + file->size()});
  }
  if (file) finding.set_file(ToField(*file));
  if (line) finding.set_line(*line);
  if (function) finding.set_function(ToField(*function, limits::kFunctionBytes));
  return true;
}

std::string ProblemWith(const Pattern& pattern) {
  constexpr std::array kGroups = {"file",    "line",  "function", "condition",
                                  "message", "block", "thread",   "warning"};
  if (!pattern.error().empty()) return pattern.error();
  const auto& names = pattern.regex().NamedCapturingGroups();
  for (const auto& [name, index] : names) {
    if (std::ranges::find(kGroups, name) == kGroups.end()) {
      return "the group '" + name + "' is none of " + absl::StrJoin(kGroups, ", ");
    }
  }
  if (!names.contains("file") && !names.contains("condition")) {
    return "it needs a group named file or condition, such as (?P<condition>.*)";
  }
  return pattern.In("") ? "it matches an empty line" : "";
}

}  // namespace

absl::StatusOr<Dialects> Dialects::Create(const std::vector<std::string>& custom) {
  Dialects dialects;
  for (const std::string& text : custom) {
    Pattern pattern(text);
    if (const std::string problem = ProblemWith(pattern); !problem.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the dialect ", text, " cannot be used: ", problem));
    }
    dialects.dialects_.push_back({"custom", {}, std::move(pattern), 0});
  }
  for (const DialectRow& row : kDialects) {
    std::vector<std::string_view> signs;
    for (const char* sign : row.signs) {
      if (sign != nullptr) signs.emplace_back(sign);
    }
    dialects.dialects_.push_back({row.name, std::move(signs), Pattern(row.pattern), row.traits});
  }
  return dialects;
}

std::vector<std::string> Dialects::signs() const {
  // With a no-break space, from a web page.
  std::vector<std::string> all = {R"(Assertion\xC2\xA0`)", R"(device-side\xC2\xA0assert)"};
  for (const Dialect& dialect : dialects_) {
    if (dialect.signs.empty()) all.push_back(dialect.pattern.source());
    for (const std::string_view sign : dialect.signs) all.push_back(RE2::QuoteMeta(sign));
  }
  return all;
}

std::optional<Dialects::Candidate> Dialects::FindFirst(std::string_view text) const {
  for (const Dialect& dialect : dialects_) {
    const bool possible =
        dialect.signs.empty() ||
        std::ranges::any_of(dialect.signs, [&](auto sign) { return Contains(text, sign); });
    const auto match = possible ? dialect.pattern.Find(text) : std::nullopt;
    if (match && !match->whole().empty()) return Candidate{&dialect, *match};
  }
  return std::nullopt;
}

ParsedAsserts Dialects::Parse(std::string_view text) const {
  ParsedAsserts parsed;
  parsed.rest = text;
  // Records that lost their newlines share a line. Trying one dialect after another on all that is
  // left of it would take quadratic time, so the rest of such a line keeps to its first dialect.
  std::optional<Candidate> next = FindFirst(text);
  while (next) {
    const auto& [dialect, match] = *next;
    const std::string_view head = text.substr(0, match.whole().data() - text.data());
    text.remove_prefix(head.size() + match.whole().size());

    AssertRecord record;
    const std::optional<std::string_view> condition = match.Text("condition");
    if (ReadSite(match, dialect->traits, head, record) &&
        !HoldsAnotherRecord(condition.value_or(""))) {
      v1::Finding& finding = record.finding;
      finding.set_dialect(dialect->name);
      if (condition) finding.set_condition(ToField(*condition));
      record.message = Trim(match.Text("message").value_or(""));
      if (!record.message.empty() && !HoldsAnotherRecord(record.message)) {
        finding.set_message(ToField(record.message));
      }
      if (const auto thread = match.Text("thread")) {
        record.coordinates = ParseCoordinates(match.Text("block").value_or(""), *thread);
      }
      if ((dialect->traits & kHasTwin) != 0) finding.set_printf_only(true);
      record.warning = (dialect->traits & kWarning) != 0 || match.Text("warning");
      parsed.torn |= !record.before.empty() && IsTorn(record.before);
      parsed.records.push_back(std::move(record));
    } else {
      parsed.torn = true;
      parsed.fragment = text.empty() && parsed.records.empty();
      if (parsed.fragment) text = {head.data(), head.size() + match.whole().size()};
      if (parsed.fragment) break;
    }
    const auto again = text.empty() ? std::nullopt : dialect->pattern.Find(text);
    next =
        again && !again->whole().empty() ? std::optional(Candidate{dialect, *again}) : std::nullopt;
  }
  parsed.rest = text;
  const bool torn_rest = !text.empty() && IsTorn(text);
  parsed.torn |= torn_rest;
  parsed.fragment |= torn_rest || Contains(text, "], thread: [") || Contains(text, "Assertion `");
  return parsed;
}

}  // namespace firstfault
