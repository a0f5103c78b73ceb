// What a crash just after a delivery leaves in a real state folder.

#include "agent/send/checkpoints.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "absl/time/clock.h"
#include "tests/support/decoding.h"

namespace firstfault::testing {
namespace {

class CheckpointsTest : public ::testing::Test {
 protected:
  using Path = std::filesystem::path;

  CheckpointsTest() {
    std::filesystem::create_directory(folder_ / "logs");
    for (const char* name : {"a", "b", "c"}) Write(name, "loading\n");
    checkpoints_.Save();
  }
  ~CheckpointsTest() override { std::filesystem::remove_all(folder_); }

  static Path NewFolder() {
    std::string name =
        std::filesystem::canonical(std::filesystem::temp_directory_path()) / "state-XXXXXX";
    return mkdtemp(name.data());
  }

  // The agent's loop, up to the delivery.
  void Write(const std::string& name, const std::string& text) {
    std::ofstream(folder_ / "logs" / (name + ".log"), std::ios::app) << text;
    watcher_.LookEverywhere();
    for (bool more = true; more;) {
      const absl::Time now = absl::Now();
      more = watcher_.Step(now) <= now;
      checkpoints_.BeforeDelivery(now);
      watcher_.Deliver(outbox_);
    }
  }

  void Fail(const std::string& name) {
    Write(name, "k.cu:7: f: block: [0,0,0], thread: [0,0,0] Assertion `i < n` failed.\n");
  }

  std::uintmax_t StateBytes() const { return std::filesystem::file_size(folder_ / "state/state"); }

  // The state that an agent would start from, had only so many bytes been written.
  v1::Checkpoint AfterCrash(std::uintmax_t bytes) const {
    std::filesystem::create_directory(folder_ / "copy");
    std::filesystem::copy_file(folder_ / "state/state", folder_ / "copy/state",
                               std::filesystem::copy_options::overwrite_existing);
    std::filesystem::resize_file(folder_ / "copy/state", bytes);
    return (*StateStore::Open(folder_ / "copy"))->TakeLoaded();
  }

  // "abc", with a capital for each log whose key is saved, then the jobs of the unsent results.
  static std::string Describe(const v1::Checkpoint& state) {
    std::string logs;
    for (const v1::LogState& log : state.logs()) {
      const char name = Path(log.name()).stem().string()[0];
      logs += log.has_identity() ? static_cast<char>(std::toupper(name)) : name;
    }
    std::set<char> unsent;
    for (const v1::Observation& result : state.outbox()) unsent.insert(result.stream().job_id()[0]);
    return logs + ":" + std::string(unsent.begin(), unsent.end());
  }

  Path folder_ = NewFolder();
  std::unique_ptr<StateStore> store_ = *StateStore::Open(folder_ / "state");
  Watcher watcher_{{.finder = {{folder_ / "logs"}}, .use_inotify = false},
                   {DefaultGrammar(), *Naming::Create({}, {}), "host"}};
  Outbox outbox_;
  Checkpoints checkpoints_{*store_, watcher_, outbox_};
};

TEST_F(CheckpointsTest, NewKeysAreAddedToTheLastWholeSave) {
  const std::uint64_t sequence = AfterCrash(StateBytes()).sequence();
  Fail("b");
  Fail("c");
  EXPECT_EQ(Describe(AfterCrash(StateBytes())), "aBC:bc");
  EXPECT_EQ(AfterCrash(StateBytes()).sequence(), sequence);
}

TEST_F(CheckpointsTest, AnAmendmentThatIsCutShortLeavesTheEarlierOnes) {
  Fail("b");
  const std::uintmax_t whole = StateBytes();
  Fail("c");
  ASSERT_GT(StateBytes(), whole);
  for (std::uintmax_t bytes = whole; bytes < StateBytes(); bytes += 7) {
    ASSERT_EQ(Describe(AfterCrash(bytes)), "aBc:b") << bytes;
  }
}

TEST_F(CheckpointsTest, TheTwinHasAnAmendmentThatIsDamaged) {
  // So that the twin is amended too, and not just written late.
  while (!std::filesystem::exists(folder_ / "state/state.synced"))
    absl::SleepFor(absl::Milliseconds(10));
  Fail("b");
  store_.reset();
  std::filesystem::resize_file(folder_ / "state/state", StateBytes() - 1);
  EXPECT_EQ(Describe((*StateStore::Open(folder_ / "state"))->TakeLoaded()), "aBc:b");
}

TEST_F(CheckpointsTest, AResultIsSavedWithAnyPositionThatIsPastIt) {
  Fail("b");
  // It makes no key, so nothing is saved until the log starts again.
  Write("b", "k.cu:9: f: block: [0,0,0], thread: [0,0,0] Assertion `j < n` failed.\n");
  std::filesystem::resize_file(folder_ / "logs/b.log", 0);
  Write("b", "loading again\n");
  const v1::Checkpoint state = AfterCrash(StateBytes());
  const std::vector<v1::Observation> unsent =
      Merged({state.outbox().begin(), state.outbox().end()});
  ASSERT_EQ(unsent.size(), 1);
  EXPECT_EQ(unsent[0].asserts_size(), 2);
}

TEST_F(CheckpointsTest, AClockThatIsSetBackDelaysNoSave) {
  Fail("b");
  const absl::Time earlier = absl::Now() - absl::Hours(1);
  checkpoints_.BeforeDelivery(earlier);
  EXPECT_LT(checkpoints_.AfterDelivery(earlier), earlier + absl::Minutes(1));
}

TEST_F(CheckpointsTest, AWholeSaveTakesTheAmendmentsPlace) {
  Fail("b");
  outbox_.Acknowledge(outbox_.Next(absl::ZeroDuration()));
  checkpoints_.Save();
  Fail("a");
  EXPECT_EQ(Describe(AfterCrash(StateBytes())), "ABc:a");
}

}  // namespace
}  // namespace firstfault::testing
