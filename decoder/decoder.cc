#include "decoder/decoder.h"

#include "base/text.h"
#include "decoder/formats/work.h"
#include "decoder/limits.h"
#include "decoder/upgrade.h"
#include "model/values.h"

namespace firstfault {
namespace {

// A record's literal comes at most this far after the record's start.
constexpr std::size_t kLongestHead = 20 << 10;

}  // namespace

Decoder::Decoder(std::shared_ptr<const Grammar> grammar, const std::string& file, Path path)
    : grammar_(std::move(grammar)), path_(path) {
  cursor_.path = ToField(file);
}

Decoder::Decoder(std::shared_ptr<const Grammar> grammar, const v1::DecoderState& state)
    : grammar_(std::move(grammar)),
      offset_(state.offset()),
      unfinished_(state.unfinished_line()),
      long_line_prefix_(state.long_line_prefix()),
      long_lines_(state.long_lines()) {
  cursor_.path = state.path();
  cursor_.line = state.lines();
  v1::LedgerState ledger = state.ledger();
  for (v1::StreamState& stream : *ledger.mutable_streams()) {
    for (v1::PartState& part : *stream.mutable_parts()) Upgrade(*part.mutable_observation());
  }
  ledger_.Restore(ledger);
  reading_.restarts.Restore(ledger);
  reading_.state = state.interpreter();
}

v1::DecoderState Decoder::Save() const {
  v1::DecoderState state;
  state.set_path(cursor_.path);
  state.set_offset(offset_);
  state.set_lines(cursor_.line);
  state.set_unfinished_line(unfinished_);
  state.set_long_line_prefix(long_line_prefix_);
  state.set_long_lines(long_lines_);
  ledger_.Save(*state.mutable_ledger());
  reading_.restarts.Save(*state.mutable_ledger());
  *state.mutable_interpreter() = reading_.state;
  return state;
}

std::unique_ptr<Decoder> Decoder::Clone() const {
  auto copy = std::make_unique<Decoder>(grammar_, Save());
  copy->history_ = history_;
  copy->cursor_.arrival = cursor_.arrival;
  return copy;
}

void Decoder::StartFile(const std::string& file) {
  cursor_ = {.path = ToField(file), .arrival = cursor_.arrival};
  offset_ = 0;
  noted_in_epoch_.reset();
  ledger_.StartFile();
  reading_.blocks.ExtendAll();
}

void Decoder::EndWholeAssertLine() {
  if (!unfinished_.empty() && Clone()->interpreter_.Read(unfinished_).plain != nullptr)
    FeedLines("\n");
}

std::unique_ptr<Decoder> Decoder::HandOver(const std::string& file) {
  std::unique_ptr<Decoder> next = Clone();
  next->StartFile(file);
  offset_ += std::exchange(unfinished_, {}).size();
  reading_.blocks.Clear();
  reading_.state.Clear();
  return next;
}

std::unique_ptr<Decoder> Decoder::Blank() const {
  auto blank = std::make_unique<Decoder>(grammar_, cursor_.path);
  blank->cursor_.line = cursor_.line;
  blank->offset_ = offset_;
  blank->unfinished_ = unfinished_;
  blank->history_ = history_;
  return blank;
}

void Decoder::Feed(std::string_view bytes, const Arrival& arrival) {
  cursor_.arrival = arrival;
  noted_in_epoch_.reset();
  arrived_ = ledger_.WhenIs({});
  FeedLines(bytes);
}

void Decoder::FeedLines(std::string_view bytes) {
  while (!bytes.empty()) {
    // So a line that is too long is never scanned whole, however the input is cut.
    const std::string_view room = bytes.substr(0, limits::kLineBytes - unfinished_.size());
    if (const std::size_t whole = unfinished_.empty() ? LineStart(room, 0, room.size()) : 0) {
      Scan(room.substr(0, whole));
      bytes.remove_prefix(whole);
      continue;
    }
    const std::size_t newline = room.find('\n');
    const std::string_view taken = newline == kNowhere ? room : room.substr(0, newline + 1);
    unfinished_ += taken;
    bytes.remove_prefix(taken.size());
    if (newline != kNowhere) {
      const std::uint64_t end = offset_ + unfinished_.size();
      Scan(unfinished_.insert(0, std::exchange(long_line_prefix_, {})));
      history_.Own();
      offset_ = end;
      unfinished_.clear();
    } else if (unfinished_.size() == limits::kLineBytes) {
      CutLongLine();
    }
  }
  history_.Own();
  if (unfinished_.capacity() > 4096 && unfinished_.size() < 4096) unfinished_.shrink_to_fit();
}

// Decodes the first part of a line that is too long to hold, cutting where no record can be.
void Decoder::CutLongLine() {
  const std::string_view line = unfinished_;
  const std::size_t half = line.size() / 2;
  std::size_t cut = line.rfind('\r');
  if (cut == kNowhere || cut < half) {
    const std::size_t hit = grammar_->prefilter.Find(line, half).position;
    const std::size_t record_end = line.substr(0, hit).rfind(" failed.");
    cut = record_end != kNowhere && record_end + kLongestHead > hit ? record_end + 8
                                                                    : hit - kLongestHead;
    long_lines_ = SaturatingSum(long_lines_, 1);
  }
  const std::string piece = long_line_prefix_ + unfinished_.substr(0, cut) + '\n';
  if (long_line_prefix_.empty()) {
    long_line_prefix_ =
        line.substr(0, grammar_->prefixes.HeadOf(line.substr(0, limits::kPrefixBytes)).size);
  }
  const std::uint64_t end = offset_ + cut;
  Scan(piece);
  history_.Own();
  --cursor_.line;
  offset_ = end;
  unfinished_.erase(0, cut);
}

void Decoder::Finish() {
  noted_in_epoch_.reset();
  if (!unfinished_.empty()) {
    const std::uint64_t end = offset_ + unfinished_.size();
    std::string line = std::exchange(long_line_prefix_, {}) + std::exchange(unfinished_, {});
    ++cursor_.line;
    cursor_.start = offset_;
    // One short of the finished line's, so that its snapshots win.
    cursor_.end = offset_ = end;
    const bool wanted =
        interpreter_.attentive() || interpreter_.filter().Find(line, 0).literal != nullptr;
    if (!wanted || !interpreter_.Read(line).assert_line) history_.Append(line += '\n');
    history_.Own();
  }
  cursor_.end = offset_;
  interpreter_.Finish();
}

bool Decoder::HasUnfinishedEvidence() const {
  if (interpreter_.has_partial_record()) return true;
  if (!unfinished_.empty() && interpreter_.in_record()) return true;
  return grammar_->MayHoldEvidence(unfinished_);
}

void Decoder::NoteLastLines(const Decoder& partner) {
  if (!OwesLastLines(partner)) return;
  noted_in_epoch_ = ledger_.epoch();
  cursor_.end = offset_;
  ledger_.NoteLastLines({});
}

void Decoder::ForgetStaleTemplates() {
  if (std::exchange(templates_epoch_, ledger_.epoch()) == ledger_.epoch()) return;
  templates_.Clear();
  last_template_ = nullptr;
}

bool Decoder::Interpret(std::string_view line, std::uint64_t start, bool marked) {
  cursor_.start = start;
  cursor_.end = start + line.size();
  const Interpreter::Outcome outcome = interpreter_.Read(line.substr(0, line.size() - 1), marked);
  ForgetStaleTemplates();
  if (path_ == Path::kFast && outcome.plain != nullptr)
    last_template_ = templates_.Learn(line, *outcome.plain);
  return outcome.assert_line;
}

void Decoder::ScanPlainly(std::string_view text) {
  const NoMemos afresh;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n') + 1);
    ++cursor_.line;
    const bool wanted = interpreter_.attentive() || interpreter_.filter().InPlainly(line);
    if (!wanted || !Interpret(line, offset_, false)) history_.Append(line);
    offset_ += line.size();
    text.remove_prefix(line.size());
  }
}

// Counts `run`, which starts at `start` in the text being scanned.
bool Decoder::Repeat(const LineTemplate& form, const TemplateMatch& run, std::size_t start) {
  cursor_.end = offset_ + start + run.bytes;
  const AssertFolder::Repeats repeats{
      .lines = run.lines,
      .threads = std::span(run.coordinates).first(form.has_coordinates() ? run.lines : 0),
      .first = form.printed(run.first_seconds).value_or(arrived_),
      .last = form.printed(run.last_seconds).value_or(arrived_)};
  return reading_.asserts.Repeat(form.site(), repeats);
}

// Counts the lines at `at` that are like earlier assert lines. Returns where they end.
std::size_t Decoder::CountRepeats(std::string_view text, std::size_t at) {
  TemplateMatch run;
  for (bool may_go_on = true; at < text.size();
       may_go_on = run.lines == TemplateMatch::kMostLines) {
    const std::string_view rest = text.substr(at);
    LineTemplate* form =
        may_go_on && run.Match(*last_template_, rest) ? last_template_ : templates_.Find(rest, run);
    if (form == nullptr || !Repeat(*form, run, at)) break;
    last_template_ = form;
    if (run.spacer_lines > 0) {
      history_.Append({run.spacers.data(), run.spacer_bytes});
      history_.Own();
    }
    cursor_.line += run.lines + run.spacer_lines;
    at += run.bytes;
  }
  return at;
}

// Reads the lines at `at` for as long as each matters. Returns where they end.
std::size_t Decoder::ReadEachLine(std::string_view text, std::size_t at) {
  do {
    const std::string_view line = text.substr(at, text.find('\n', at) + 1 - at);
    ++cursor_.line;
    if (!Interpret(line, offset_ + at, false)) history_.Append(line);
    at += line.size();
  } while (at < text.size() && interpreter_.attentive());
  return at;
}

// `text` is whole lines.
void Decoder::Scan(std::string_view text) {
  if (path_ == Path::kPlain) return ScanPlainly(text);
  ForgetStaleTemplates();
  // Lines before `quiet` are dealt with. Those from it to `at` are counted, and not yet in history.
  std::size_t quiet = 0;
  std::size_t at = 0;
  // A progress bar's line has many tags, so its start is looked for only once.
  std::size_t last_tag = 0;
  std::size_t last_tags_line = 0;
  std::size_t idle_until = 0;
  const auto says_nothing = [&](Literal::Kind kind, std::size_t position) {
    if (kind == Literal::kActivity) {
      if (position < idle_until) return true;
      const std::size_t start = LineStart(text, quiet, position);
      const std::size_t end = text.find('\n', position);
      if (!IsIdle(text.substr(start, end - start))) return false;
      idle_until = end;
      return true;
    }
    const std::size_t from = std::exchange(last_tag, position);
    const std::size_t start = LineStart(text, std::max(from, quiet), position);
    if (start > from) last_tags_line = start;
    return templates_.RankSeenBefore(text, last_tags_line, position);
  };
  while (at < text.size()) {
    if (interpreter_.attentive()) {
      quiet = at = ReadEachLine(text, at);
      continue;
    }
    if (last_template_ != nullptr && quiet == at) quiet = at = CountRepeats(text, at);

    const Prefilter::Hit hit =
        interpreter_.filter().Find(text, at, says_nothing, templates_.passed_tags());
    cursor_.line += hit.newlines;
    if (hit.position == text.size()) break;
    const std::size_t start = LineStart(text, quiet, hit.position);
    const std::string_view passed = text.substr(quiet, start - quiet);
    const std::size_t end = std::min(text.find('\n', hit.position), text.size() - 1) + 1;
    const std::string_view line = text.substr(start, end - start);
    history_.Append(passed);
    ++cursor_.line;
    quiet = at = end;
    TemplateMatch run;
    LineTemplate* form = templates_.Find(line, run);
    if (form != nullptr && Repeat(*form, run, start)) {
      if (std::exchange(last_template_, form) == form) form->NoteSpacer(passed);
    } else if (!Interpret(line, offset_ + start, hit.literal->kind == Literal::kEvidence)) {
      history_.Append(line);
    }
  }
  history_.Append(text.substr(quiet));
  offset_ += text.size();
}

}  // namespace firstfault
