// Runs the example that each row of the decoder's and the report's tables carries.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "decoder/formats/classify.h"
#include "model/evidence.h"
#include "model/limits.h"
#include "report/words/meanings.h"
#include "tests/support/decoding.h"

namespace firstfault::testing {
namespace {

TEST(EvidenceRows, EachExampleGetsItsRow) {
  std::set<std::string> names;
  for (const EvidenceRow* row : EvidenceRows()) {
    SCOPED_TRACE(row->name);
    EXPECT_TRUE(names.insert(row->name).second);
    EXPECT_EQ(Pattern(row->pattern).error(), "");
    const std::optional<Classified> line = Classify(row->example);
    EXPECT_STREQ(line ? line->row->name : "no row", row->name);
    EXPECT_THAT(line ? line->evidence.says() : "", ::testing::Not(::testing::HasSubstr("$")));
  }
}

TEST(EvidenceRows, ARememberedMatchIsWhatThePatternFindsWhateverTheDigits) {
  std::mt19937 random(1);
  for (const EvidenceRow* row : EvidenceRows()) {
    const Pattern pattern(row->pattern);
    for (int round = 0; round < 30; ++round) {
      std::string line = row->example;
      for (char& c : line) {
        if (round > 0 && c >= '0' && c <= '9' && random() % 3 == 0)
          c = static_cast<char>('0' + random() % 10);
      }
      const auto found = pattern.Find(line);
      const auto again = pattern.FindAgain(line);
      ASSERT_EQ(again.has_value(), found.has_value()) << line;
      if (!found) continue;
      EXPECT_EQ(again->whole(), found->whole());
      for (const auto& [name, group] : pattern.regex().NamedCapturingGroups())
        EXPECT_EQ(again->Text(name), found->Text(name)) << line;
    }
  }
}

TEST(EvidenceRows, EachExampleReachesAnObservation) {
  for (const EvidenceRow* row : EvidenceRows()) {
    // These need the lines around them.
    if (row->role == v1::Evidence::ROLE_UNSPECIFIED ||
        row->name == std::string_view(kLastErrorRow) ||
        row->name == std::string_view(kCutTracebackRow)) {
      continue;
    }
    const bool quiet = (row->options.traits & EvidenceRow::kQuiet) != 0;
    const std::string log =
        std::string(quiet ? "Traceback (most recent call last):\n" : "") + row->example + "\n";
    const auto observations = Merged(Snapshots(log, {}));
    ASSERT_EQ(observations.size(), 1) << row->name;
    EXPECT_THAT(observations[0].evidence(),
                ::testing::ElementsAre(::testing::Property(&v1::Evidence::row, row->name)));
  }
}

TEST(EvidenceRows, AProcessKeepsLittleWhateverItPrintsButStillItsEnd) {
  std::string log = "KeyError: 'first'\n";
  for (char a = 'a'; a <= 'z'; ++a) {
    for (char b = 'a'; b <= 'z'; ++b) log += std::string("ValueError: ") + a + b + '\n';
  }
  log += "Fatal Python error: Segmentation fault\n";
  const auto observations = Merged(Snapshots(log, {}));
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
  const auto parts = Snapshots(
      "Traceback (most recent call last):\n  File \"train.py\", line 3, in <module>\n"
      "    ValueError: \nKeyError: 3\n",
      {});
  ASSERT_EQ(parts.size(), 1);
  ASSERT_EQ(parts[0].evidence_size(), 1);
  EXPECT_EQ(parts[0].evidence(0).text(), "KeyError: 3");
}

}  // namespace
}  // namespace firstfault::testing
