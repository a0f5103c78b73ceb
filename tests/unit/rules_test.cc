// The loading of rules, the literals taken from their patterns, and the masking of secrets.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "rules/literals.h"
#include "tests/support/decoding.h"
#include "tests/support/job_logs.h"

namespace firstfault::testing {
namespace {

using ::testing::HasSubstr;

std::string ComplaintAbout(std::string_view text) {
  const RulesFile file{"site.toml", text};
  const absl::StatusOr<RuleSet> set = RuleSet::Load({&file, 1});
  return std::string((set.ok() ? set->Check() : set.status()).message());
}

std::string RuleWith(std::string_view more, std::string_view pattern = "lease (?P<id>\\w+) lost") {
  return fmt::format("[[rule]]\nname = 'lease'\npattern = '{}'\nexample = 'lease a1 lost'\n{}\n",
                     pattern, more);
}

TEST(Rules, TheBuiltInOnesPassEveryCheckAndWereCompiledByTheBuild) {
  EXPECT_EQ(Grammar::Create({}, {}).status(), absl::OkStatus());
  EXPECT_TRUE(DefaultGrammar()->index.was_precompiled());
  EXPECT_TRUE(DefaultGrammar()->secrets.index().was_precompiled());
}

TEST(Rules, AFileWithABomAndCrlfLoads) {
  EXPECT_EQ(ComplaintAbout("\xEF\xBB\xBF[[rule]]\r\nname = 'a'\r\npattern = 'lost'\r\n"
                           "example = 'lost'\r\nharmless = true\r\n"),
            "");
}

TEST(Rules, AMistakeIsToldWithItsFileLineAndReason) {
  EXPECT_THAT(ComplaintAbout("[[rule]\n"), HasSubstr("site.toml, line 1: "));
  EXPECT_THAT(ComplaintAbout(RuleWith("")), HasSubstr("site.toml, line 1: `kind` is missing"));
  EXPECT_THAT(ComplaintAbout(RuleWith("kind = 'NET'")), HasSubstr("line 5: `kind` is NET, which"));
  EXPECT_THAT(ComplaintAbout(RuleWith("kind = 'HANG'\nsay = 'x'")),
              HasSubstr("line 6: `say` is no key"));
  EXPECT_THAT(ComplaintAbout(RuleWith("kind = 'HANG'\nsays = '$who'")), HasSubstr("no such group"));
  EXPECT_THAT(ComplaintAbout(RuleWith("kind = 'HANG'", "lease (")), HasSubstr("cannot be used"));
  EXPECT_THAT(ComplaintAbout(RuleWith("kind = 'HANG'", "leash")),
              HasSubstr("does not match its example"));
}

TEST(Rules, ThereIsNoCapOnTheirNumber) {
  std::vector<PatternIndex::Entry> entries;
  entries.reserve(1000);
  for (std::uint32_t id = 0; id < 1000; ++id)
    entries.push_back({fmt::format("code {}: \\w+", id), id});
  EXPECT_THAT(PatternIndex::Create(entries, {})->CandidatesIn("failed with CODE 999: x"),
              ::testing::ElementsAre(999));
}

TEST(Literals, AreTheLongestThatAreEnough) {
  using ::testing::UnorderedElementsAre;
  EXPECT_THAT(RequiredLiterals(R"(FATAL: \w+ lease has expired)"),
              UnorderedElementsAre(" lease has expired"));
  EXPECT_THAT(RequiredLiterals(R"(Error.*(?:disk is full|quota exceeded))"),
              UnorderedElementsAre("disk is full", "quota exceeded"));
  EXPECT_THAT(RequiredLiterals(R"(^\d+$)"), ::testing::Not(::testing::Contains("")));
}

TEST(Secrets, AreMaskedWhereverTextIsKept) {
  const std::string token = "hf_" + std::string(34, 'Q');
  const std::string log =
      "+ export AWS_SECRET_ACCESS_KEY=QQQQ/made+up\nSaved checkpoint to s3://a:QQQQ@b/c.pt\n" +
      Steps(0, 5, "step {} loss nan " + token + "\n") + "+ login --token QQQQ\n" +
      "[CUDA_KERNEL_ASSERT] k.cu:7: f: block: [0,0,0], thread: [0,0,0]: Assertion failed: `c`: " +
      token + "\n" +
      Uncaught("requests.HTTPError: 403 for https://ada:QQQQ@x.org/a?X-Amz-Signature=QQQQ") +
      "run.sh: line 3:  4100 Killed   python train.py --wandb-api-key QQQQ\n";
  const std::string kept = TextOf(Merged(Snapshots(log, {})));
  EXPECT_THAT(kept, ::testing::Not(HasSubstr("QQQQ")));
  for (const char* masked : {"hf_***", "https://ada:***@x.org/a?X-Amz-Signature=***", "--token ***",
                             "--wandb-api-key ***", "s3://a:***@b/c.pt"}) {
    EXPECT_THAT(kept, HasSubstr(masked));
  }
}

}  // namespace
}  // namespace firstfault::testing
