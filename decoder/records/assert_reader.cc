#include "decoder/records/assert_reader.h"

#include <fmt/core.h>

#include <cctype>

#include "base/text.h"
#include "decoder/formats/classify.h"
#include "decoder/formats/device_record.h"
#include "decoder/formats/site_text.h"
#include "model/limits.h"

namespace firstfault {
namespace {

constexpr BlockKind kFragment = BlockKind::kFragment;
// srun --label breaks lines at 1,024 bytes, and terminals at their width.
constexpr std::size_t kLabelChunk = 1000;
constexpr std::size_t kNarrowestTerminal = 40;
constexpr std::uint32_t kMostWrappedPieces = 32;
constexpr std::uint32_t kMostLoosePieces = 4;
constexpr std::size_t kMostDeviceSites = 4096;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

bool IsOneWholeRecord(const ParsedAsserts& parsed) {
  return parsed.records.size() == 1 && !parsed.torn;
}

bool HoldsSite(std::string_view text) {
  static const Pattern kSite(R"((?P<file>\S+):\d+[:,] )");
  const auto site = kSite.Find(text);
  return site && HasSourceExtension(*site->Text("file"));
}

// Terminal captures pad their lines. One space may be the text's own.
std::string Unpadded(std::string_view line) {
  return std::string(line.ends_with("  ") ? line.substr(0, line.find_last_not_of(' ') + 1) : line);
}

// Whether a break is the assert's own, between two sentences of its message, and not a terminal's.
bool IsLineOfMessage(std::string_view before, std::string_view after) {
  static const Pattern kSentenceEnd(R"(\] Assertion `(?s:.*)[.:!?]$)");
  return !after.empty() && std::isupper(static_cast<unsigned char>(after[0])) != 0 &&
         kSentenceEnd.In(before);
}

// The probe's site is the model's Python line, and its launch is the user's own.
void ReadProbe(v1::Finding& finding) {
  v1::Probe& probe = *finding.mutable_probe();
  const std::size_t colon = finding.message().find(": ");
  probe.set_says(finding.message().substr(0, colon));
  if (colon != kNowhere) probe.set_value(finding.message().substr(colon + 2));
  if (!finding.has_launch()) return;
  probe.mutable_caller()->set_file(finding.launch().file());
  probe.mutable_caller()->set_line(finding.launch().line());
  probe.mutable_caller()->set_function(finding.launch().function());
  finding.clear_launch();
}

AssertRecord FromDevice(const DeviceRecord& device, const v1::InterpreterState& state) {
  AssertRecord record{.warning = !device.fatal};
  v1::Finding& finding = record.finding;
  if (const auto site = state.device_sites().find(device.site_token);
      site != state.device_sites().end()) {
    finding = site->second;
  }
  const std::string message = RenderDeviceMessage(finding.message(), device.values);
  finding.clear_message();
  if (!message.empty()) finding.set_message(ToField(message));
  for (const DeviceValue& value : device.values) {
    v1::Value& typed = *finding.add_values();
    typed.set_type(std::string(DeviceValueTypeName(value)));
    typed.set_text(DeviceValueText(value));
  }
  finding.set_dialect("firstfault");
  finding.set_token(fmt::format("{:08x}", device.site_token));
  // With no site line, only the driver's line can say where this was.
  if (!finding.has_file()) finding.set_printf_only(true);
  finding.set_gpu_time_ns(device.gpu_time_ns);
  if (device.device) finding.set_device(*device.device);
  const auto launch = state.device_launches().find(device.launch_token.value_or(0));
  if (launch != state.device_launches().end()) *finding.mutable_launch() = launch->second;
  if (finding.group() == "firstfault.probe") {
    ReadProbe(finding);
  } else if (!device.on_host) {
    record.coordinates = {device.block[0],  device.block[1],  device.block[2],
                          device.thread[0], device.thread[1], device.thread[2]};
  }
  return record;
}

// A fatal record repeats its site line, so forgetting costs at most a warning's text.
template <class Map>
auto& Remember(Map& known, std::uint32_t token) {
  if (known.size() >= kMostDeviceSites) known.clear();
  known[token].Clear();
  return known[token];
}

}  // namespace

// Leaves in `text` what follows the last of them.
void AssertReader::ReadDeviceLines(const Origin& origin, std::string_view& text) {
  const auto unreadable = [&](DeviceLineKind kind, std::string_view why) {
    reading_.asserts.AddTorn(origin, why,
                             kind == DeviceLineKind::kFatal || kind == DeviceLineKind::kUnknown);
  };
  for (std::size_t at = text.find(kDeviceLineTag); at != std::string_view::npos;
       at = text.find(kDeviceLineTag, at)) {
    if (!IsDeviceLine(text.substr(at))) {
      ++at;
      continue;
    }
    const std::string_view before = text.substr(0, at);
    const std::string_view raw = text.substr(at);
    const DeviceLine line = ParseDeviceLine(raw);
    std::visit(Overloaded{[&](const TornDeviceLine& torn) { unreadable(torn.kind, raw); },
                          [&](const UnknownDeviceVersion& unknown) {
                            unreadable(unknown.kind,
                                       fmt::format("a device record of version {}, which a newer "
                                                   "firstfault can read",
                                                   unknown.version));
                          },
                          [&](const DeviceSite& site) {
                            v1::Finding& known =
                                Remember(*reading_.state.mutable_device_sites(), site.token);
                            known.set_file(ToField(site.file));
                            known.set_line(site.line);
                            known.set_function(ToField(site.function));
                            known.set_condition(ToField(site.condition));
                            known.set_message(ToField(site.format));
                            if (!site.group.empty()) known.set_group(ToField(site.group));
                          },
                          [&](const DeviceLaunch& launch) {
                            v1::Launch& known =
                                Remember(*reading_.state.mutable_device_launches(), launch.token);
                            known.set_file(ToField(launch.file));
                            known.set_line(launch.line);
                            known.set_function(ToField(launch.function));
                            known.set_kernel(ToField(launch.kernel));
                            known.set_stream(ToField(launch.stream));
                          },
                          [&](const DeviceRecord& device) {
                            Origin ranked = origin;
                            if (device.rank) ranked.speaker = device.rank;
                            AssertRecord record = FromDevice(device, reading_.state);
                            record.before = before;
                            reading_.asserts.Add(ranked, std::move(record));
                          }},
               line.content);
    text = raw.substr(line.consumed);
    at = 0;
    ++events_;
  }
}

void AssertReader::Record(const Origin& labelled, ParsedAsserts& parsed, bool cut_short) {
  // PyTorch's "[rankN]: " is never on a device's line, so it was left by some process's Python.
  const Origin origin = labelled.WithSpeaker({});
  for (AssertRecord& record : parsed.records) {
    if (cut_short && &record == &parsed.records.back()) record.finding.clear_message();
    PlainAssert plain{nullptr, record.coordinates, std::string(record.message)};
    if (const auto printed = origin.printed()) plain.printed = Ledger::When::Of(*printed);
    plain.site = reading_.asserts.Add(origin, std::move(record));
    if (plain.site != nullptr) plain_ = std::move(plain);
    ++events_;
  }
}

// Returns whether `piece` was the rest of the writer's split record.
bool AssertReader::ContinueFragment(const Piece& piece, const ParsedAsserts& alone) {
  v1::OpenBlock* block = reading_.blocks.Find(kFragment, piece.origin);
  if (block == nullptr) return false;
  // An empty fragment stands for a notice that assert lines follow.
  const bool notice = block->text().empty();
  const bool starts_afresh =
      !alone.records.empty() && (!block->seamless() || piece.text.starts_with('/') ||
                                 piece.text.starts_with('[') || piece.text.starts_with('.'));
  if (notice || starts_afresh) {
    if (notice && !alone.records.empty())
      reading_.asserts.RetractTorn(piece.origin, block->torn_lines());
    reading_.blocks.Close(kFragment, piece.origin);
    return false;
  }

  const bool in_condition = !block->seamless() && IsLineOfMessage(block->text(), piece.text);
  const std::string joined = block->text() + (in_condition ? "\n" : "") + Unpadded(piece.text);
  ParsedAsserts parsed = reading_.grammar.dialects.Parse(joined);
  if (IsOneWholeRecord(parsed)) {
    reading_.asserts.RetractTorn(piece.origin, block->torn_lines());
    reading_.blocks.Close(kFragment, piece.origin);
    Record(piece.origin, parsed, piece.interrupted);
    return true;
  }
  block->set_pieces(block->pieces() + 1);
  if (!alone.records.empty() || joined.size() > limits::kLineBytes || HoldsSite(piece.text) ||
      block->pieces() >= (block->seamless() ? kMostWrappedPieces : kMostLoosePieces)) {
    reading_.blocks.Close(kFragment, piece.origin);
    return false;
  }
  block->set_text(joined);
  if (alone.torn) block->set_torn_lines(block->torn_lines() + 1);
  return false;
}

// The start of a wrapped line has no literal, so it is among the writer's earlier lines. Returns
// "" unless they are all of about one width and begin with a site.
std::string AssertReader::WithWrappedStart(const Piece& piece) const {
  // A terminal may break before a word that does not fit.
  constexpr std::size_t kLongestWord = 24;
  std::string joined = Unpadded(piece.text);
  const std::size_t width = std::max(joined.size(), kNarrowestTerminal);
  std::string best;
  for (const std::string& padded :
       reading_.history.Previous(reading_.grammar, piece.origin, kMostWrappedPieces)) {
    const std::string line = Unpadded(padded);
    const bool has_site = HoldsSite(joined);
    // Only more of the path can come before a site.
    if (has_site && (joined.starts_with('/') || Contains(line, " ") || line.size() < width)) break;
    if (line.size() + kLongestWord < width && line.size() < kLabelChunk) break;
    joined.insert(0, line);
    if (HoldsSite(joined)) best = joined;
  }
  return best;
}

bool AssertReader::Read(const Piece& piece) {
  std::string_view text = piece.text;
  ReadDeviceLines(piece.origin, text);
  if (events_ > 0) {
    // What follows a damaged record is its remains, unless it is a whole line of another dialect.
    ParsedAsserts rest = reading_.grammar.dialects.Parse(text);
    Record(piece.origin, rest, piece.interrupted);
    return true;
  }

  ParsedAsserts parsed = reading_.grammar.dialects.Parse(text);
  if (ContinueFragment(piece, parsed)) return true;
  // A sample of the job's data may quote an assert line.
  if (LeadsIntoSample(parsed.records.empty() ? text : parsed.records[0].before)) return false;
  const bool continues = reading_.blocks.Find(kFragment, piece.origin) != nullptr;
  const std::string rewrapped =
      parsed.fragment && parsed.records.empty() && !continues ? WithWrappedStart(piece) : "";
  if (!rewrapped.empty()) {
    parsed = reading_.grammar.dialects.Parse(rewrapped);
    ++events_;
  }
  Record(piece.origin, parsed, piece.interrupted);
  if (parsed.torn) {
    reading_.asserts.AddTorn(piece.origin, text, true);
    ++events_;
  }

  const bool cut_in_path =
      piece.interrupted && parsed.records.empty() &&
      (text.starts_with('/') || text.starts_with("../") || text.starts_with("[CUDA_"));
  if (!continues && (parsed.fragment || cut_in_path) && !parsed.rest.empty()) {
    v1::OpenBlock& block = reading_.blocks.Open(kFragment, piece.origin);
    block.set_text(Unpadded(parsed.rest));
    block.set_seamless(piece.interrupted || !rewrapped.empty() || text.size() >= kLabelChunk);
    block.set_torn_lines(parsed.torn ? 1 : 0);
  }
  return parsed.torn || !parsed.records.empty();
}

}  // namespace firstfault
