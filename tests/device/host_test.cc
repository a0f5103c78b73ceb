// The macros on the CPU, where they print the same lines as on a GPU.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfloat>
#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

#include "firstfault/assert.cuh"
#include "firstfault/internal/mailbox_watcher.h"
#include "tests/device/program_run.h"

// From tests/device/host_library.cc, a shared library with hidden visibility.
bool CheckInLibrary(int value);

namespace firstfault {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::SizeIs;

// Runs `body` in a child process, so that it may abort or change the settings.
template <class Body>
ProgramRun InChild(Body body) {
  ::testing::internal::CaptureStdout();
  const pid_t child = fork();
  if (child == 0) {
    unsetenv("FIRSTFAULT_CHECKS");
    body();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  ProgramRun run;
  static_cast<Decoded&>(run) = Decode(::testing::internal::GetCapturedStdout());
  run.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return run;
}

void Require(bool holds) {
  if (!holds) _exit(1);
}

void FailIndicesThenOffsets() {
  Require(!FIRSTFAULT_CHECK_IN("indices", false, "index"));
  Require(!FIRSTFAULT_CHECK_IN("offsets", false, "offset"));
}

TEST(HostTest, AssertPrintsItsSiteAndRecordThenAborts) {
  const uint32_t line = __LINE__ + 3;
  const ProgramRun run = InChild([] {
    Require(Init(0).ok());
    FIRSTFAULT_ASSERT(7 % 2 == int{0}, "100%s `{}` {{\\n}}\n", -7);
  });
  EXPECT_EQ(run.status, 128 + SIGABRT);
  ASSERT_THAT(run.Outcomes(), ElementsAre("fatal: 100%s `-7` {\\n}\n"));
  EXPECT_TRUE(run.records[0].on_host);
  EXPECT_EQ(run.records[0].rank, 0);
  const DeviceSite& site = run.sites.begin()->second;
  EXPECT_EQ(site.file, __FILE__);
  EXPECT_EQ(site.line, line);
  EXPECT_EQ(site.condition, "7 % 2 == int{0}");
}

TEST(HostTest, ValuesKeepTheirTypes) {
  enum class Level : int16_t { kLow = -2 };
  const ProgramRun run = InChild([] {
    FIRSTFAULT_ASSERT(false, "{}{}{}{}{}{}{}{}", true, int8_t{-128}, Level::kLow, UINT32_MAX,
                      INT64_MIN, 0.1F, DBL_MAX, nullptr);
  });
  std::vector<std::pair<std::string_view, std::string>> values;
  for (const DeviceValue& value : run.records.at(0).values) {
    values.emplace_back(DeviceValueTypeName(value), DeviceValueText(value));
  }
  EXPECT_THAT(values,
              ElementsAre(Pair("bool", "true"), Pair("int8", "-128"), Pair("int16", "-2"),
                          Pair("uint32", "4294967295"), Pair("int64", "-9223372036854775808"),
                          Pair("float32", "0.1"), Pair("float64", "1.7976931348623157e+308"),
                          Pair("pointer", "0x0")));
}

TEST(HostTest, ComparisonEvaluatesEachSideOnce) {
  const ProgramRun run = InChild([] {
    int next = 5;
    FIRSTFAULT_ASSERT_LT(next++, int{3}, "then {}", next);
  });
  EXPECT_THAT(run.Outcomes(), ElementsAre("fatal: next++ = 5, int{3} = 3: then 6"));
}

TEST(HostTest, ComparisonsHoldUpToTheirBoundaries) {
  const ProgramRun passing = InChild([] {
    FIRSTFAULT_ASSERT_EQ(1, 1);
    FIRSTFAULT_ASSERT_NE(1, 2);
    FIRSTFAULT_ASSERT_LT(1, 2);
    FIRSTFAULT_ASSERT_LE(1, 1);
    FIRSTFAULT_ASSERT_GT(2, 1);
    FIRSTFAULT_ASSERT_GE(1, 1);
  });
  EXPECT_EQ(passing.status, 0);
  EXPECT_THAT(InChild([] { FIRSTFAULT_ASSERT_EQ(1, 2); }).text, HasSubstr("`1 == 2`"));
  EXPECT_THAT(InChild([] { FIRSTFAULT_ASSERT_NE(1, 1); }).text, HasSubstr("`1 != 1`"));
  EXPECT_THAT(InChild([] { FIRSTFAULT_ASSERT_LT(1, 1); }).text, HasSubstr("`1 < 1`"));
  EXPECT_THAT(InChild([] { FIRSTFAULT_ASSERT_LE(2, 1); }).text, HasSubstr("`2 <= 1`"));
  EXPECT_THAT(InChild([] { FIRSTFAULT_ASSERT_GT(1, 1); }).text, HasSubstr("`1 > 1`"));
  EXPECT_THAT(InChild([] { FIRSTFAULT_ASSERT_GE(1, 2); }).text, HasSubstr("`1 >= 2`"));
}

TEST(HostTest, PassingCheckEvaluatesOnlyItsCondition) {
  int conditions = 0;
  int values = 0;
  const bool holds = FIRSTFAULT_CHECK(++conditions > 0, "{}", ++values);
  EXPECT_TRUE(holds);
  EXPECT_EQ(conditions, 1);
  EXPECT_EQ(values, 0);
}

TEST(HostTest, ModesComeFromTheEnvironment) {
  const auto outcomes = [](const char* modes) {
    const ProgramRun run = InChild([&] {
      setenv("FIRSTFAULT_CHECKS", modes, 1);
      FailIndicesThenOffsets();
    });
    return run.Outcomes();
  };
  EXPECT_THAT(outcomes(""), ElementsAre("warning: index", "warning: offset"));
  EXPECT_THAT(outcomes("fatal"), ElementsAre("fatal: index"));
  EXPECT_THAT(outcomes("silent"), IsEmpty());
  EXPECT_THAT(outcomes("indices=warn, fatal"), ElementsAre("warning: index", "fatal: offset"));
  EXPECT_THAT(outcomes("indices=fatal,indices=silent"), ElementsAre("warning: offset"));
}

TEST(HostTest, MalformedModesAreReportedAndChangeNothing) {
  const ProgramRun run = InChild([] {
    setenv("FIRSTFAULT_CHECKS", "fatal,indices=off", 1);
    Require(!Init().ok() && SetCheckModes("indices=silent").ok() && !Init(-1).ok());
    std::string many;
    for (int i = 0; i < 17; ++i) many += "g" + std::to_string(i) + "=warn,";
    for (const char* bad : {"fatal,loud", "=warn", "a b=", "a/b=warn", "a=b=warn", many.c_str()}) {
      Require(!SetCheckModes(bad).ok());
    }
    FailIndicesThenOffsets();
  });
  EXPECT_THAT(run.Outcomes(), ElementsAre("warning: offset"));
}

TEST(HostTest, SettingsReachSharedLibraries) {
  const ProgramRun run = InChild([] {
    Require(Init(9).ok() && SetCheckModes("fatal").ok());
    CheckInLibrary(-1);
  });
  ASSERT_THAT(run.Outcomes(), ElementsAre("fatal: -1 is negative"));
  EXPECT_EQ(run.records[0].rank, 9);
}

TEST(HostTest, RepeatedWarningIsPrintedOnceAtFirst) {
  const ProgramRun run = InChild([] {
    for (int i = 1; i <= 1000; ++i) CheckInLibrary(-i);
  });
  EXPECT_EQ(run.site_lines, 1);
  EXPECT_THAT(run.Outcomes(), SizeIs(::testing::Lt(10)));
  EXPECT_EQ(run.Outcomes().at(0), "warning: -1 is negative");
}

TEST(WarningBudgetTest, AllowsTwentyFiveRecordsInAYear) {
  constexpr uint64_t kSecond = 1'000'000'000;
  constexpr uint64_t kStart = 1'700'000'000 * kSecond;
  std::vector<uint64_t> seconds;
  for (uint64_t now = kStart, budget = 0; now < kStart + 366 * 86'400 * kSecond; now = budget) {
    ASSERT_TRUE(internal::MayWarn(budget, now));
    seconds.push_back((now - kStart + kSecond / 2) / kSecond);
    budget = internal::BudgetAfterWarning(budget, now);
    ASSERT_FALSE(internal::MayWarn(budget, budget - 1));
  }
  ASSERT_THAT(seconds, SizeIs(25));
  seconds.resize(5);
  EXPECT_THAT(seconds, ElementsAre(0, 1, 3, 7, 15));
}

TEST(MailboxTest, WatcherPrintsLettersOldestFirstAndEachSiteOnce) {
  const ProgramRun run = InChild([] {
    constexpr auto kSite = internal::StringsOf(
        {"k.cu", 1, "K", "ok", "", internal::MessageStyle::kBraces, "at {}", "", ""});
    static internal::Mailbox mailbox;
    for (const int slot : {0, 1, 2}) {
      internal::Letter& letter = mailbox.slots[slot];
      letter = {1, kSite.token, nullptr, {}, {}};
      letter.record.types = static_cast<uint32_t>(wire::ValueType::kInt32);
      letter.record.values[0] = letter.record.time_ns = 10 - slot;
      std::snprintf(letter.site_text, sizeof(letter.site_text), "%.200s", kSite.text.chars);
    }
    {
      internal::MailboxWatcher watcher;
      Require(watcher.Watch(&mailbox));
    }
    Require(mailbox.slots[0].full == 0);
  });
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.site_lines, 1);
  EXPECT_THAT(run.Outcomes(), ElementsAre("warning: at 8", "warning: at 9", "warning: at 10"));
}

}  // namespace
}  // namespace firstfault
