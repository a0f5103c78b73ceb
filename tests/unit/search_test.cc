// Holds the quick ways through a line to slow and plain ones.

#include "base/search.h"

#include <gtest/gtest.h>

#include <random>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "decoder/evidence/classify.h"
#include "decoder/fast/instruction_set.h"
#include "decoder/formats/clean_line.h"
#include "decoder/formats/work.h"
#include "decoder/read/split_line.h"
#include "model/evidence.h"
#include "tests/support/decoding.h"

namespace firstfault::testing {
namespace {

std::string RandomText(std::string_view bytes, std::size_t longest, std::mt19937& random) {
  std::string text(random() % (longest + 1), ' ');
  for (char& byte : text) byte = bytes[random() % bytes.size()];
  return text;
}

TEST(Search, FindsWhatTheStandardLibraryDoes) {
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    const std::string text = RandomText("aaaaaaaaaabbbbbbbbbbbbbbc\xC2", 70, random);
    const std::string part = RandomText("aabbc", 6, random);
    const std::size_t from = random() % (text.size() + 2);
    ASSERT_EQ(Find(text, part), text.find(part)) << part << " in " << text;
    ASSERT_EQ(FindLast(text, part), text.rfind(part)) << part << " in " << text;
    ASSERT_EQ((FindAnyOf<'c', 0xC2>(text, from)), text.find_first_of("c\xC2", from)) << text;
    ASSERT_EQ(IsAscii(text), text.find('\xC2') == kNowhere) << text;
  }
}

TEST(Search, FindsEachLiteralWhereverItLies) {
  const absl::Cleanup restore = [] { instruction_set = BestInstructionSet(); };
  const Prefilter& filter = DefaultGrammar()->prefilter;
  for (int set = 0; set <= static_cast<int>(BestInstructionSet()); ++set) {
    instruction_set = static_cast<InstructionSet>(set);
    for (const Literal& literal : filter.literals()) {
      for (const std::size_t before : {0, 1, 7, 55, 62, 63, 247, 250, 255, 5000}) {
        for (const std::size_t after : {0, 300}) {
          const std::string text =
              std::string(before, '\n') + literal.text + std::string(after, '\n');
          const Prefilter::Hit hit = filter.Find(text, 0);
          ASSERT_NE(hit.literal, nullptr) << literal.text << " after " << before;
          ASSERT_EQ(hit.newlines, before) << literal.text;
        }
      }
    }
  }
}

TEST(Search, FindsNoLiteralThatStartsBeforeItsOwnStart) {
  EXPECT_EQ(DefaultGrammar()->prefilter.Find("a cudaError", 2).position, 2);
  EXPECT_EQ(DefaultGrammar()->prefilter.Find("a cudaError", 3).literal, nullptr);
}

TEST(RankTags, TwoBytesThatShowWhoseTheyAreDoSoWhateverFollows) {
  for (char first = ' '; first <= '~'; ++first) {
    for (char second = ' '; second <= '~'; ++second) {
      const std::string start = {first, second};
      if (!TwoBytesShowWhoseRank(first, second)) continue;
      for (const char* rest : {" x", "  x", "318 10", "0%|", "%|", "E318 "})
        ASSERT_EQ(FollowsGlobalRank(start + rest), FollowsGlobalRank(start)) << start << rest;
    }
  }
}

TEST(RankTags, ThatWereSeenHideNoCustomDialectThatStartsWithOne) {
  const auto grammar =
      Grammar::Create({.dialects = {R"(\[rank0\]: the check of (?P<condition>.*))"}});
  ASSERT_TRUE(grammar.ok());
  std::string log;
  for (int i = 0; i < 9; ++i) log += "[rank0]: the step went well\n";
  log += "[rank0]: the check of x\n";
  PassedTags passed;
  passed.Add(log, log.find("\n[rank0]") + 1);
  const std::size_t reached =
      (*grammar)
          ->prefilter
          .Find(
              log, 0, [](Literal::Kind, std::size_t) { return true; }, &passed)
          .newlines;
  EXPECT_EQ(reached, 9);
}

TEST(CleanLine, DropsTheEscapesThatAPatternDescribes) {
  const Pattern escape(
      R"(\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][0-9A-Z])?)");
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    const std::string line = RandomText("\x1b\x1b\x1b[[]](0;m B\\\a\xe2", 24, random);
    std::string expected = line;
    RE2::GlobalReplace(&expected, escape.regex(), "");
    ASSERT_EQ(CleanLine(line), expected) << line;
  }
}

// Stored evidence carries these, so they may never change.
TEST(Signature, MasksTheNumbersThatAPatternDescribes) {
  const Pattern number(R"(\b(?:0x\w+|\d[\d.]*)|\d+)");
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    const std::string line = "E" + RandomText("0007x._a -", 300, random) + "!";
    std::string expected = line.substr(0, 224);
    RE2::GlobalReplace(&expected, number.regex(), "#");
    ASSERT_EQ(FromRow(kExceptionRow, line).evidence.signature(), expected.substr(0, 56)) << line;
  }
}

TEST(Activity, OnlyARequestThatSucceededIsWorkWhicheverCameFirst) {
  for (const char* status : {"200", "503", "200"}) {
    const std::string line = std::string(R"("POST /start HTTP/1.1" )") + status + " OK";
    EXPECT_EQ(ActivityOf(line) == Activity::kWork, *status == '2') << line;
  }
}

TEST(Prefixes, ATimeThatNoLogHasYieldsToTheNext) {
  const auto printed = SplitLine(*DefaultGrammar(), "1969-12-31T23:59:59Z 2025-03-04T10:00:01Z x")
                           .pieces()[0]
                           .origin.printed();
  ASSERT_TRUE(printed);
  EXPECT_EQ(printed->time, absl::FromUnixSeconds(1741082401));
}

TEST(Pattern, RemembersByShapeOnlyIfItNamesNoDigit) {
  const auto blind = [](const char* source) {
    const Pattern pattern(source);
    return pattern.KeyOf("a 12") == pattern.KeyOf("a 34");
  };
  for (const char* source : {R"(\d{2,4} [a-z0-9]+)", R"(x{3}\.\w)"})
    EXPECT_TRUE(blind(source)) << source;
  for (const char* source : {"lib64", "[1-9]", "[0-8]", "10-9", "port 0-9", R"(\{1\})", R"(\x31)"})
    EXPECT_FALSE(blind(source)) << source;
}

}  // namespace
}  // namespace firstfault::testing
