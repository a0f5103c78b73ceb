// Runs the example that each row of the decoder's and the report's tables carries.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "decoder/formats/classify.h"
#include "model/evidence.h"
#include "model/limits.h"
#include "report/words/meanings.h"
#include "tests/support/decoding.h"

namespace firstfault::testing {
namespace {

std::vector<v1::Observation> PartsOf(std::string_view log) {
  std::vector<v1::Observation> parts = Merged(Snapshots(log, {}));
  std::erase_if(parts, [](const v1::Observation& it) { return it.has_work(); });
  return parts;
}

TEST(EvidenceRows, EachExampleReachesAnObservation) {
  for (const Rule& rule : DefaultGrammar()->rules.rules) {
    // The second needs the line after it.
    if (rule.harmless() || rule.name == kLastErrorRow) continue;
    for (const std::string& example : rule.examples) {
      // Behind enough lines that only its literals can make the decoder read it.
      std::string log;
      for (int i = 0; i < 40; ++i) log += "nothing to see\n";
      const auto parts = PartsOf(log + example + "\n");
      ASSERT_EQ(parts.size(), 1) << example;
      EXPECT_THAT(parts[0].evidence(),
                  ::testing::ElementsAre(::testing::Property(&v1::Evidence::row, rule.name)));
    }
  }
}

TEST(EvidenceRows, AProcessKeepsLittleWhateverItPrintsButStillItsEnd) {
  std::string log = "KeyError: 'first'\n";
  for (char a = 'a'; a <= 'z'; ++a) {
    for (char b = 'a'; b <= 'z'; ++b) log += std::string("ValueError: ") + a + b + '\n';
  }
  log += "Fatal Python error: Segmentation fault\n";
  const auto observations = PartsOf(log);
  ASSERT_EQ(observations.size(), 1);
  EXPECT_EQ(observations[0].evidence_size(), limits::kEvidencePerProcess);
  EXPECT_EQ(observations[0].evidence().rbegin()->row(), "signal");
}

TEST(Meanings, EachExampleGetsItsRow) {
  for (const Meaning& meaning : Meanings()) {
    const std::string example = meaning.example;
    v1::Finding finding;
    finding.set_file(example.substr(0, example.find(": ")));
    finding.set_condition(example.substr(example.find(": ") + 2));
    Explain(finding);
    EXPECT_EQ(finding.meaning(), meaning.means) << example;
  }
}

TEST(Traceback, ASourceLineThatOnlyNamesAnErrorDoesNotEndIt) {
  const auto parts = PartsOf(
      "Traceback (most recent call last):\n  File \"train.py\", line 3, in <module>\n"
      "    ValueError: \nKeyError: 3\n");
  ASSERT_EQ(parts.size(), 1);
  ASSERT_EQ(parts[0].evidence_size(), 1);
  EXPECT_EQ(parts[0].evidence(0).text(), "KeyError: 3");
}

}  // namespace
}  // namespace firstfault::testing
