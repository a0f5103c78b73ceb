#include "base/text.h"
#include "decoder/evidence/classify.h"
#include "decoder/formats/clean_line.h"
#include "decoder/formats/traceback.h"
#include "decoder/read/block_readers.h"
#include "model/evidence.h"

namespace firstfault {
namespace {

using v1::Evidence;

constexpr BlockKind kTraceback = BlockKind::kTraceback;

// `lead` is what stands before the heading on its line.
void BeginTraceback(const Origin& origin, std::string_view lead, bool plain_heading,
                    Reading& reading) {
  // A logger names the rank once, on the first line of its message.
  const bool rank_once = origin.speaker && origin.labelled_by_logger();
  const Origin key = rank_once ? origin.WithSpeaker({}) : origin;
  v1::OpenBlock* block = reading.blocks.Find(kTraceback, key);
  if (block == nullptr) block = &reading.blocks.Open(kTraceback, key);
  reading.blocks.Extend(*block);
  block->set_pieces(0);
  block->set_seamless(true);
  block->set_text(std::string(lead.substr(0, limits::kPrefixBytes)));
  if (rank_once) block->set_rank(*origin.speaker);

  // Only PyTorch's hook for uncaught exceptions puts its rank before the heading, and only handlers
  // of those draw it in another style.
  const bool hooked = origin.speaker && lead.empty() && !origin.labelled_by_logger() &&
                      origin.label(Layer::kEngine).empty();
  if (hooked || !plain_heading) block->set_severity(Evidence::UNCAUGHT);
  if (!lead.empty() && Shaped(lead).Passes<IsWarning>()) block->set_severity(Evidence::IGNORED);
}

bool MayOpen(std::string_view text) {
  return Contains(text, kTracebackStart) || FindHerald(text) != nullptr;
}

// Returns whether the line announces a traceback, or begins one.
bool ReadOpening(const Origin& origin, const Shaped& line, Reading& reading) {
  if (!line.Passes<MayOpen>()) return false;
  const std::string_view text = line;
  const std::size_t heading = Find(text, kTracebackStart);
  const Herald* herald = FindHerald(text);
  if (heading != kNowhere) {
    const std::string_view after = text.substr(heading + std::string_view(kTracebackStart).size());
    // Quoted in a string, it has no lines of its own.
    if (Contains(after.substr(0, 4), "\\n")) return false;
    BeginTraceback(origin, text.substr(0, heading), after.starts_with(':'), reading);
  }
  if (herald == nullptr) return heading != kNowhere;
  const Origin key = origin.labelled_by_logger() ? origin.WithSpeaker({}) : origin;
  v1::OpenBlock* block = reading.blocks.Find(kTraceback, key);
  if (heading == kNowhere || block == nullptr) block = &reading.blocks.Open(kTraceback, key);
  block->set_chain(herald->chain);
  if (herald->severity) block->set_severity(*herald->severity);
  return true;
}

void NoteFrame(const Shaped& text, v1::OpenBlock& traceback) {
  const bool outermost = traceback.pieces() == 0;
  if (!outermost && !text.Passes<MayBeOwnFrame>()) return;
  const std::optional<FrameText> frame = ParseFrame(text);
  if (!frame) return;
  traceback.set_pieces(traceback.pieces() + 1);
  const std::optional<Evidence::Severity> severity =
      outermost ? SeverityFrom(*frame) : std::nullopt;
  if (severity && !traceback.has_severity()) traceback.set_severity(*severity);
  if (!IsLibrary(*frame)) frame->CopyTo(*traceback.mutable_frame());
}

// After a fatal signal, the innermost frame comes first.
bool ReadFaultStack(const Piece& piece, Reading& reading) {
  if (reading.blocks.Find(BlockKind::kFaultStack, piece.origin) == nullptr) return false;
  const std::optional<FrameText> frame = ParseFrame(piece.text);
  const bool found = frame && !IsLibrary(*frame);
  if (found) reading.evidence.AddFrame(piece.origin, *frame);
  if (found || Contains(piece.text, "Thread 0x") || Contains(piece.text, "Extension modules"))
    reading.blocks.Close(BlockKind::kFaultStack, piece.origin);
  return frame.has_value();
}

// NCCL gives the reason for its error on a line of its own.
bool ReadLastError(const Origin& origin, const Shaped& line, Reading& reading) {
  if (reading.blocks.Find(BlockKind::kLastError, origin) == nullptr) return false;
  const std::string_view text = Trim(line);
  reading.blocks.Close(BlockKind::kLastError, origin);
  if (text.empty() || text.starts_with("Exception raised from") || Classify(text)) return false;
  reading.evidence.Add(origin, FromRow(kLastErrorRow, text));
  return true;
}

void Add(const Origin& origin, Classified&& line, v1::OpenBlock::Chain chain, Reading& reading) {
  if (line.is(EvidenceRow::kAssertsFollow)) {
    reading.asserts.AddTorn(origin, line.evidence.text(), true);
    reading.blocks.Open(BlockKind::kFragment, origin).set_torn_lines(1);
    return;
  }
  if (line.evidence.row() == kLastErrorRow) {
    reading.blocks.Open(BlockKind::kLastError, origin);
    return;
  }
  if (line.is(EvidenceRow::kFramesFollow)) reading.blocks.Open(BlockKind::kFaultStack, origin);
  if (line.is(EvidenceRow::kWraps)) {
    v1::OpenBlock& wrapped = reading.blocks.Open(kTraceback, origin);
    wrapped.set_severity(line.evidence.severity());
    wrapped.set_seamless(true);
  }
  reading.evidence.Add(origin, std::move(line), chain);
}

// A message usually follows a bar on its line. W&B's output.log prints a whole traceback over the
// bar instead, which leaves the exception, the ends of longer lines, a gap and the bar's end.
std::string_view WithoutProgressBar(std::string_view text) {
  static const Pattern kOverprinted(R"(KeyboardInterrupt|(?:\w+\.)*[A-Z]\w*Error: [^-\d ])");
  return kOverprinted.Starts(text) ? text.substr(0, text.find("    ")) : AfterProgressBar(text);
}

bool IsBehindBar(std::string_view text) { return WithoutLead(text, "").size() != text.size(); }

// Source lines are indented, but so is all of a traceback that someone pasted.
bool IsPastedException(std::string_view text) {
  text = Trim(text);
  return Contains(text, "Error: ") && IsExceptionLine(text);
}

}  // namespace

bool ReadEvidence(const Piece& piece, Reading& reading) {
  Shaped raw = piece.text.Passes<HasProgressBar>() ? piece.text.Part(WithoutProgressBar(piece.text))
                                                   : piece.text;
  if (ReadFaultStack(piece, reading) || ReadLastError(piece.origin, raw, reading) ||
      ReadOpening(piece.origin, raw, reading)) {
    return true;
  }
  v1::OpenBlock* traceback = reading.blocks.Find(kTraceback, piece.origin);
  if (traceback != nullptr && (!traceback->text().empty() || raw.Passes<IsBehindBar>()))
    raw = raw.Part(WithoutLead(raw, traceback->text()));
  if (traceback != nullptr && raw.Passes<IsTracebackBody>()) {
    reading.blocks.Extend(*traceback);
    NoteFrame(raw, *traceback);
    if (!raw.Passes<IsPastedException>()) return true;
  }
  if (traceback == nullptr && !raw.Passes<MayHaveRow>()) return false;

  const Shaped text = raw.Trimmed();
  const bool ends_traceback =
      traceback != nullptr && traceback->seamless() && text.Passes<IsExceptionLine>();
  std::optional<Classified> line = Classify(text, ends_traceback);
  if (!line) return false;
  Origin origin = piece.origin;
  v1::OpenBlock::Chain chain = v1::OpenBlock::CHAIN_UNSPECIFIED;
  v1::Evidence& evidence = line->evidence;
  if (traceback != nullptr && text.Passes<IsExceptionLine>()) {
    if (traceback->has_frame()) evidence.set_allocated_frame(traceback->release_frame());
    if (evidence.severity() != kFatal && (traceback->has_severity() || traceback->pieces() > 0))
      evidence.set_severity(traceback->has_severity() ? traceback->severity() : Evidence::LOGGED);
    // The job may live on without that thread, but not with a full GPU.
    if (evidence.kind() == v1::Cause::GPU_OUT_OF_MEMORY)
      evidence.set_severity(std::min(evidence.severity(), Evidence::LOGGED));
    if (traceback->has_rank()) origin.speaker = traceback->rank();
    chain = traceback->chain();
    reading.blocks.Close(kTraceback, piece.origin);
  }
  Add(origin, *std::move(line), chain, reading);
  return true;
}

void FinishTraceback(Reading& reading) {
  const v1::OpenBlock* traceback = reading.blocks.Find(kTraceback, {});
  if (traceback == nullptr || traceback->pieces() == 0 || !traceback->has_severity() ||
      traceback->severity() != Evidence::UNCAUGHT) {
    return;
  }
  Classified line = FromRow(kCutTracebackRow, kTracebackStart);
  if (traceback->has_frame()) *line.evidence.mutable_frame() = traceback->frame();
  reading.evidence.Add({}, std::move(line));
}

}  // namespace firstfault
