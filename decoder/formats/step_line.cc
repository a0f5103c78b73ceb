#include "decoder/formats/step_line.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "decoder/formats/named_numbers.h"
#include "model/work.h"

namespace firstfault {
namespace {

using Kind = WorkLine::Kind;
using Means = Milestone::Means;

constexpr std::size_t kLongestTitle = 40;

std::optional<double> TakeReal(std::string_view& text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc()) return std::nullopt;
  text = {end, text.end()};
  // Every NaN must be stored as the same bytes.
  return std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : value;
}

// "1200" or "1,200", but not "0.5", "8F15", "12:03" or "40 ms".
std::optional<std::uint32_t> TakeCount(std::string_view& text) {
  const auto digits_at = [&](std::size_t at, std::size_t count) {
    const std::string_view part = text.substr(std::min(at, text.size()), count);
    return part.size() == count && std::ranges::all_of(part, IsDigit);
  };
  if (!digits_at(0, 1)) return std::nullopt;
  std::uint64_t count = 0;
  for (; digits_at(0, 1) || (text.starts_with(',') && digits_at(1, 3) && !digits_at(4, 1));
       text.remove_prefix(1)) {
    if (text[0] != ',') count = 10 * count + (text[0] - '0');
    if (count > std::numeric_limits<std::uint32_t>::max()) return std::nullopt;
  }
  const bool goes_on = !text.empty() && (absl::ascii_isalpha(text[0]) || text[0] == '%' ||
                                         ((text[0] == '.' || text[0] == ':') && digits_at(1, 1)));
  const bool is_time = text.starts_with(" ms") || text.starts_with(" s ") || text == " s";
  return goes_on || is_time ? std::nullopt : std::optional<std::uint32_t>(count);
}

// From "/5000", " /  5000" or " of 5000".
std::optional<std::uint32_t> TakeTotal(std::string_view& text) {
  std::string_view rest = Trim(text);
  if (!rest.starts_with('/') && !rest.starts_with("of ")) return std::nullopt;
  rest = Trim(rest.substr(rest[0] == '/' ? 1 : 3));
  const std::optional<std::uint32_t> total = TakeCount(rest);
  if (total) text = rest;
  return total;
}

// "1:02:03" or "02:03".
double SecondsOf(std::string_view clock) {
  double seconds = 0;
  double part = 0;
  for (const char c : clock) {
    if (c == ':') seconds = 60 * (seconds + std::exchange(part, 0));
    if (c != ':') part = 10 * part + (c - '0');
  }
  return seconds + part;
}

// Takes the numbers of one line into a WorkLine.
class FieldReader {
 public:
  FieldReader(const Grammar& grammar, WorkLine& line) : grammar_(grammar), line_(line) {}

  void Read(std::string_view text) {
    NamedNumbers numbers(grammar_.fields, text);
    while (const std::optional<NamedNumber> number = numbers.Next()) {
      // A total, or the rest of "1,200".
      if (read_to_ != nullptr && number->text.data() < read_to_) continue;
      if (number->of_evaluation && !line_.step && !line_.loss)
        (line_.epoch && !number->field ? evaluation_metric_ : evaluation_) = true;
      Take(*number);
    }
  }

  // A word that speaks of evaluation came before any step or loss.
  bool evaluation() const { return evaluation_ || (evaluation_metric_ && !line_.loss); }
  std::optional<FieldKind> counter() const { return counter_; }
  // What follows the last counter.
  std::string_view rest() const { return rest_; }

 private:
  void Take(const NamedNumber& number) {
    std::string_view text = number.text;
    const bool follows_epoch = std::exchange(after_epoch_, false);
    if (!number.field) {
      // "Epoch: [3][20/500]".
      if (follows_epoch && !number.named) TakeStep(FieldKind::kBatch, text, true);
      line_.has_metric |= number.named && (counter_ || line_.epoch);
      return;
    }
    if (*number.field <= FieldKind::kBatch) return TakeStep(*number.field, text, false);
    // timm's "Train: 3 [20/500]" does not call its epoch one.
    static const Pattern kEpochAndBatch(R"(\d+ +\[ *\d+/\d)");
    if (*number.field == FieldKind::kEpoch ||
        (*number.field == FieldKind::kTraining && kEpochAndBatch.Starts(text)))
      return TakeEpoch(text);
    const std::optional<double> value = TakeReal(text);
    if (!value || number.of_evaluation || *number.field > FieldKind::kNanSteps) return;
    line_.has_metric = true;
    if (*number.field == FieldKind::kLoss) {
      const bool better = !line_.loss || (line_.qualified_loss &&
                                          (!number.qualified || !std::isfinite(*line_.loss)));
      if (!better) return;
      line_.loss = value;
      line_.qualified_loss = number.qualified;
    } else if (*number.field == FieldKind::kNanSteps) {
      if (*value > 0 && !line_.loss) line_.loss = std::numeric_limits<double>::quiet_NaN();
    } else if (*number.field == FieldKind::kGradientNorm) {
      line_.gradient_norm = value;
    } else if (std::isfinite(*value) && *value > 0) {
      const bool milliseconds =
          *number.field == FieldKind::kStepMilliseconds || Trim(text).starts_with("ms");
      line_.step_seconds = milliseconds ? *value / 1000 : *value;
    }
  }

  void TakeStep(FieldKind field, std::string_view text, bool needs_total) {
    const std::optional<std::uint32_t> step = TakeCount(text);
    const std::optional<std::uint32_t> total = step ? TakeTotal(text) : std::nullopt;
    if (!step || (needs_total && !total)) return;
    read_to_ = text.data();
    if (line_.is_bar() || (counter_ && *counter_ <= field)) return;
    counter_ = field;
    line_.step = step;
    line_.total = total >= step ? total : std::nullopt;
    rest_ = text;
  }

  void TakeEpoch(std::string_view text) {
    if (line_.epoch) return;
    std::string_view after_count = text;
    if (const std::optional<std::uint32_t> count = TakeCount(after_count)) {
      line_.epoch = *count;
      line_.total_epochs = TakeTotal(text = after_count);
    } else if (const std::optional<double> real = TakeReal(text);
               real && std::isfinite(*real) && (text.empty() || !absl::ascii_isalpha(text[0]))) {
      line_.epoch = real;
      line_.fractional_epoch = true;
    } else {
      return;
    }
    read_to_ = text.data();
    after_epoch_ = true;
    if (!counter_) rest_ = text;
  }

  const Grammar& grammar_;
  WorkLine& line_;
  std::optional<FieldKind> counter_;
  const char* read_to_ = nullptr;
  std::string_view rest_;
  bool after_epoch_ = false;
  // A metric such as val_acc, which may stand before the training's loss.
  bool evaluation_metric_ = false;
  bool evaluation_ = false;
};

// Every bar of one title is one counter, whatever the numbers in the title.
std::string CounterOfBar(std::string_view title, std::optional<std::uint32_t> total) {
  std::string counter = "bar ";
  title = title.substr(0, title.find_first_of("0123456789"));
  std::ranges::copy_if(title.substr(0, kLongestTitle), std::back_inserter(counter),
                       absl::ascii_isalpha);
  return counter + ' ' + std::to_string(total.value_or(0));
}

void ReadBar(const Grammar& grammar, const Pattern::Match& bar, std::string_view text,
             WorkLine& line) {
  std::string_view title(text.begin(), bar.whole().begin());
  while (!title.empty() && IsDigit(title.back())) title.remove_suffix(1);
  title = Trim(title);
  const auto says = [&](FieldKind meaning) { return grammar.fields.HasWord(title, meaning); };
  line.step = bar.Number("step");
  line.total = bar.Number("total");
  line.kind = Kind::kOtherWork;
  if (!line.step || says(FieldKind::kEvaluation)) return;
  if (const auto elapsed = bar.Text("elapsed")) line.elapsed = SecondsOf(*elapsed);
  FieldReader fields(grammar, line);
  fields.Read(title);
  fields.Read({bar.whole().end(), text.end()});
  // "Generating train split" loads a dataset.
  const std::string_view first_word = title.substr(0, title.find(' '));
  const bool training = line.loss || line.epoch || says(FieldKind::kEpoch) ||
                        says(FieldKind::kStep) ||
                        grammar.fields.HasWord(first_word, FieldKind::kTraining);
  if (!training && !title.empty()) return;
  line.kind = Kind::kStep;
  line.bare = !training;
  line.counter = CounterOfBar(title, line.total);
}

// "step 7" and "Epoch 3/10 done" say no more than the counter, but "Step 2: load the data" does.
bool SaysLittleElse(std::string_view rest, const WorkLine& line) {
  constexpr std::size_t kLittle = 12;
  const bool no_words = std::ranges::none_of(rest, absl::ascii_isalnum);
  if (Contains(rest, ":")) return no_words && !line.step;
  return no_words || rest.size() <= kLittle;
}

void ReadFields(const Grammar& grammar, std::string_view text, WorkLine& line) {
  FieldReader fields(grammar, line);
  fields.Read(text);
  const bool counts = line.step || line.epoch;
  if (fields.evaluation()) {
    if (counts || line.has_metric) line.kind = Kind::kOtherWork;
  } else if (line.loss || (counts && (line.has_metric || SaysLittleElse(fields.rest(), line)))) {
    line.kind = Kind::kStep;
    const std::optional<FieldKind> counter = fields.counter();
    line.counter = !counter                       ? (line.epoch ? "epoch" : "loss")
                   : counter == FieldKind::kBatch ? kBatchCounter
                                                  : "step";
  }
}

void ReadSave(const Pattern::Match& match, WorkLine& line) {
  static const Pattern kStepInPath(R"((?i:step|iter|checkpoint|ckpt)[-_=]?(?P<step>\d+)[^/]*$)");
  line.path = match.Text("path");
  line.step = match.Number("step");
  if (line.step || !line.path) return;
  if (const auto named = kStepInPath.Find(*line.path)) line.step = named->Number("step");
}

// A step's line may also tell of a checkpoint, or happen to have the words of a start.
void ReadMilestone(const Grammar& grammar, const std::optional<Pattern::Match>& match,
                   std::string_view text, WorkLine& line) {
  const Means means = line.milestone->means;
  WorkLine step = line;
  ReadFields(grammar, text, step);
  const bool counted = step.step || (step.epoch && !step.fractional_epoch);
  if (step.kind == Kind::kStep && counted && step.loss && means != Means::kFinish) {
    line = std::move(step);
    if (match) line.path = match->Text("path");
    return;
  }
  // "Epoch 1/10 training completed" ends only that epoch.
  if (means == Means::kFinish && step.epoch < step.total_epochs && step.epoch) return;
  line.kind = Kind::kMilestone;
  if (match) ReadSave(*match, line);
}

}  // namespace

WorkLine ReadWorkLine(const Grammar& grammar, const Marks& marks, std::string_view text) {
  WorkLine line;
  if (!marks.has(Marks::kWork)) return line;
  for (const Milestone* milestone : marks.milestones) {
    // RE2 tells whether there is a match much sooner than where it is.
    const bool placed = milestone->means == Means::kBar || !milestone->pattern.names().empty();
    const auto match = placed ? milestone->pattern.Find(text) : std::nullopt;
    if (placed ? !match : !milestone->pattern.In(text)) continue;
    line.milestone = milestone;
    if (milestone->means == Means::kBar) {
      ReadBar(grammar, *match, text, line);
    } else if (milestone->means == Means::kOtherWork) {
      // A step's line may give its throughput too.
      ReadFields(grammar, text, line);
      if (line.kind != Kind::kStep) line.kind = Kind::kOtherWork;
    } else {
      ReadMilestone(grammar, match, text, line);
    }
    return line;
  }
  ReadFields(grammar, text, line);
  return line;
}

std::optional<double> ClockIn(std::string_view line) {
  constexpr std::size_t kNear = 100;
  constexpr std::string_view kForm = "00:00:00";
  line = line.substr(0, kNear);
  for (std::size_t colon = line.find(':', 2); colon != kNowhere;
       colon = line.find(':', colon + 1)) {
    const std::string_view clock = line.substr(colon - 2, kForm.size());
    const auto fits = [](char c, char form) { return form == ':' ? c == ':' : IsDigit(c); };
    if (std::ranges::equal(clock, kForm, fits)) return SecondsOf(clock);
  }
  return std::nullopt;
}

}  // namespace firstfault
