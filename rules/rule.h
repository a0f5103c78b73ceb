#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "firstfault/v1/model.pb.h"
#include "rules/pattern.h"

// The rows of a rules file. docs/rules.md describes their keys.
namespace firstfault {

// What all rows with a pattern have.
struct PatternRow {
  // A rule's is stored with its evidence, so it never changes.
  std::string name;
  // "gpu.toml, line 12".
  std::string place;
  bool of_site = false;
  // A line matches if it matches any of them.
  std::vector<std::string> alternatives;
  Pattern pattern{""};
  std::vector<std::string> examples;
};

// A kind of line, and what it shows. The first rule that matches a line decides.
struct Rule : PatternRow {
  enum Trait : std::uint16_t {
    // A launcher has ended its workers, and may start them again.
    kEndsLaunch = 1U << 0,
    // What was running is over, and only a new start can follow.
    kEndsStep = 1U << 1,
    // The process is not one that a launcher ended while clearing up.
    kBlames = 1U << 2,
    // The line is about a host or the job, so `says` is a whole sentence.
    kImpersonal = 1U << 3,
    // Lines that differ in more than their numbers are different evidence.
    kVaries = 1U << 4,
    // A later line takes the place of an earlier one.
    kLatest = 1U << 5,
    // A runtime's notice that assert lines follow. It counts only if none does.
    kAssertsFollow = 1U << 6,
    // The traceback of the error that it passes on follows.
    kWraps = 1U << 7,
    // Python's frames follow, innermost first.
    kFramesFollow = 1U << 8,
    // The kernel's log, whose lines give a host, a time, a pid and a GPU in their own way.
    kKernel = 1U << 9,
    // It is the reason for another failure, but no failure by itself.
    kOnlyExplains = 1U << 10,
    // firstfault itself prints it.
    kOwn = 1U << 11,
    // Beside kEndsStep: the scheduler has ended the job's script too.
    kEndsJob = 1U << 12,
  };

  bool is(Trait trait) const { return (traits & trait) != 0; }
  // A harmless rule shows nothing, and keeps its lines from later rules.
  bool harmless() const { return facts.role() == v1::Evidence::ROLE_UNSPECIFIED; }

  unsigned traits = 0;
  // Follows the name of a process. $name stands for a group, and $text for the whole line. Text in
  // braces is kept only if its group matched.
  std::string says;
  // What the evidence of all its lines has in common.
  v1::Evidence facts;
};

// A line that tells of the job's work, other than by its steps.
struct Milestone : PatternRow {
  enum class Means : std::uint8_t {
    kStart,
    kFinish,
    // A checkpoint is being written, or has been.
    kSaving,
    kSaved,
    // The one that was being written has failed.
    kNotSaved,
    // A progress bar's update.
    kBar,
    kOtherWork,
    // It looks like work, and is none.
    kNothing,
  };
  Means means = Means::kNothing;
};

// What a number means, by the words before it.
enum class FieldKind : std::uint8_t {
  kGlobalStep,
  kStep,
  kBatch,
  kEpoch,
  kLoss,
  kGradientNorm,
  kStepSeconds,
  kStepMilliseconds,
  // Megatron counts the steps whose loss was NaN, and leaves that loss out.
  kNanSteps,
  // It looks like one of those, and is none.
  kOther,
  // These two are words that tell what a line or a bar is about.
  kTraining,
  kEvaluation,
};

// A step's line, and what must be read from it.
struct StepExample {
  std::string place;
  std::string text;
  std::map<std::string, double> values;
  bool of_site = false;
};

// Its group named `secret` is masked. Its examples have a secret each, and `readable` have none.
struct SecretShape : PatternRow {
  std::vector<std::string> readable;
};

}  // namespace firstfault
