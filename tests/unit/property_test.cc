// Seeded properties of the decoder and of merging, on logs shuffled together from real lines.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>

#include "base/text.h"
#include "model/limits.h"
#include "model/merge.h"
#include "report/build.h"
#include "tests/support/decoding.h"

namespace firstfault::testing {
namespace {

const std::vector<std::vector<std::string>>& SampleLogs() {
  static const auto logs = [] {
    std::vector<std::filesystem::path> paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(LOGS_DIR)) {
      if (entry.path().extension() == ".log") paths.push_back(entry.path());
    }
    std::ranges::sort(paths);
    std::vector<std::vector<std::string>> all;
    for (const std::filesystem::path& path : paths) {
      std::ifstream file(path, std::ios::binary);
      std::vector<std::string> lines;
      for (std::string line; std::getline(file, line);) lines.push_back(line);
      if (!lines.empty()) all.push_back(std::move(lines));
    }
    return all;
  }();
  return logs;
}

class LogProperty : public ::testing::TestWithParam<int> {
 protected:
  std::size_t Below(std::size_t bound) { return random_() % bound; }

  std::string Prefix() {
    const std::size_t n = Below(3);
    switch (Below(9)) {
      case 0:
        return fmt::format("[default{}]:", n);
      case 1:
        return fmt::format(" {}: [default{}]:", n, Below(2));
      case 2:
        return fmt::format("[1,{}]<stderr>:", n);
      case 3:
        return fmt::format("\x1b[36m(Worker pid={})\x1b[0m ", n);
      case 4:
        return fmt::format("[rank{}]:", n);
      default:
        return "";
    }
  }

  void Damage(std::string& line) {
    const std::size_t at = Below(line.size() + 1);
    switch (Below(60)) {
      case 0:
        line.resize(at);
        break;
      case 1:
        line.erase(0, at);
        break;
      case 2:
        line.insert(at, Prefix());
        break;
      case 3:
        line.insert(at, 1, static_cast<char>(Below(256)));
        break;
      case 4:
        line += '\r';
        break;
      default:
        break;
    }
    // The numbers that the fast path treats as fields, and those that it must not.
    for (char& c : line) {
      if (IsDigit(c) && Below(40) == 0) c = static_cast<char>('0' + Below(10));
    }
  }

  // About one line in `rarity` follows a pause of minutes, and one is split into two records.
  std::string InCriRecords(const std::string& line, std::size_t rarity) {
    seconds_ += Below(rarity) == 0 ? Below(400) : 0;
    const std::string head =
        fmt::format("2025-03-04T{:02}:{:02}:{:02}.{}Z stderr ", seconds_ / 3600 % 24,
                    seconds_ / 60 % 60, seconds_ % 60, Below(1000000));
    const std::size_t cut = Below(rarity) == 0 ? Below(line.size() + 1) : 0;
    return (cut == 0 ? "" : head + "P " + line.substr(0, cut) + "\n") + head + "F " +
           line.substr(cut);
  }

  std::string RandomLog() {
    const bool cri = Below(3) == 0;
    std::string log;
    for (int run = 0; run < 40; ++run) {
      const std::vector<std::string>& sample = SampleLogs()[Below(SampleLogs().size())];
      const std::string prefix = Prefix();
      const std::size_t start =
          Below(3) == 0 ? sample.size() - std::min(sample.size(), Below(40)) : Below(sample.size());
      for (std::size_t i = start, end = start + Below(40); i < std::min(end, sample.size()); ++i) {
        std::string line = prefix + sample[i];
        Damage(line);
        log += (cri ? InCriRecords(line, 50) : line) + '\n';
      }
      if (Below(100) == 0) log += std::string(limits::kLineBytes - 200 + Below(400), 'x');
    }
    log.resize(log.size() - std::min(log.size(), Below(2) * Below(50)));
    return log;
  }

  // Long runs of lines that differ as threads' lines do, with texts of many lengths.
  std::string RandomFlood() {
    const bool cri = Below(2) == 0;
    std::vector<std::string> prefixes = {Prefix(), Prefix(), Prefix()};
    std::vector<std::string> words = {std::string(1 + Below(70), 'w'),
                                      std::string(1 + Below(70), 'v')};
    const std::vector<std::string> spacers = {"", "ok", std::string(Below(100), '.')};
    std::string log;
    const auto add = [&](std::string line) {
      if (Below(20) == 0) Damage(line);
      seconds_ += Below(30) == 0 ? 1 : 0;
      log += (cri ? InCriRecords(line, 2000) : line) + '\n';
    };
    for (int run = 0; run < 30; ++run) {
      const std::string& prefix = prefixes[Below(prefixes.size())];
      const std::string& word = words[Below(words.size())];
      const bool with_printf = Below(2) == 0;
      const std::string& spacer = spacers[Below(spacers.size())];
      const std::string block = fmt::format("{},{},0", Below(12), Below(8) / 7);
      for (std::size_t thread = Below(128), end = thread + Below(200); thread < end; ++thread) {
        const std::string head =
            fmt::format("/k/{}.cu:7: f: block: [{}], thread: [{},0,0]", word, block, thread);
        add(with_printf
                ? fmt::format(
                      "{0}[CUDA_KERNEL_ASSERT] {1}: Assertion failed: `{2}`: got {3} {2} {4}",
                      prefix, head, word, Below(1200), Below(12))
                : fmt::format("{}{} Assertion `{}` failed.", prefix, head, word));
        if (with_printf && Below(30) != 0) add(prefix + spacer);
      }
      // What came before an error shows whether the spacers were kept.
      if (Below(4) == 0) add(prefix + "RuntimeError: CUDA error: device-side assert triggered");
    }
    return log;
  }

  Decoding InPieces(std::size_t largest) {
    return {.next_size = [this, largest] { return 1 + Below(largest); }, .take_often = true};
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  std::size_t seconds_ = 0;
};

constexpr int kLogsPerSeed = 10;

TEST_P(LogProperty, FastPathGivesThePlainPathsAnswers) {
  for (int i = 0; i < kLogsPerSeed; ++i) {
    const std::string log = i % 5 == 0 ? RandomFlood() : RandomLog();
    const std::string plain = TextOf(Merged(Snapshots(log, {Decoder::Path::kPlain})));
    ASSERT_NE(plain.find("asserts {"), std::string::npos);
    ASSERT_EQ(TextOf(Merged(Snapshots(log, {}))), plain);
    ASSERT_EQ(TextOf(Merged(Snapshots(log, InPieces(5000)))), plain);
  }
}

TEST_P(LogProperty, ChunkingNeverChangesTheFindings) {
  for (int i = 0; i < kLogsPerSeed; ++i) {
    const std::string log = RandomLog();
    const std::string whole = TextOf(Merged(Snapshots(log, {})));
    ASSERT_EQ(TextOf(Merged(Snapshots(log, InPieces(i % 2 == 0 ? 40 : 20000)))), whole);
  }
}

TEST_P(LogProperty, ACopyGoesOnAsTheOriginalWould) {
  for (int i = 0; i < kLogsPerSeed; ++i) {
    const std::string log = RandomLog();
    auto decoder = std::make_unique<Decoder>(DefaultGrammar(), "job.log");
    for (std::size_t at = 0, size = 0; at < log.size(); at += size) {
      size = 1 + Below(log.size() / 3);
      decoder->Feed(std::string_view(log).substr(at, size), {});
      decoder = decoder->Clone();
    }
    decoder->Finish();
    ASSERT_EQ(TextOf(Merged(WithSources(decoder->TakeChanges()))),
              TextOf(Merged(Snapshots(log, {}))));
  }
}

TEST_P(LogProperty, MergingIsIdempotentAndFreeOfOrder) {
  const std::string log = RandomLog();
  // Three agents read the log at their own pace, each with its own clock.
  std::vector<v1::Observation> snapshots;
  for (int agent = 0; agent < 3; ++agent) {
    for (v1::Observation& snapshot : Snapshots(log, InPieces(3000))) {
      snapshot.add_readers(fmt::format("host{}", agent));
      for (v1::Finding& finding : *snapshot.mutable_asserts()) {
        finding.mutable_seen()->mutable_read_at()->set_seconds(1000 +
                                                               (finding.seen().line() + agent) % 3);
      }
      snapshots.push_back(std::move(snapshot));
    }
  }
  std::vector<v1::Observation> merged = Merged(snapshots);
  const std::string expected = TextOf(merged);
  const std::string report = BuildReport("job", merged, {}, {}).DebugString();
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 50; ++i) snapshots.push_back(snapshots[Below(snapshots.size())]);
    std::ranges::shuffle(snapshots, random_);
    merged = Merged(snapshots);
    ASSERT_EQ(TextOf(merged), expected);
    std::ranges::shuffle(merged, random_);
    ASSERT_EQ(BuildReport("job", merged, {}, {}).DebugString(), report);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, LogProperty, ::testing::Range(1, 9));

void ExpectBothPathsAgree(const std::string& log) {
  EXPECT_EQ(TextOf(Merged(Snapshots(log, {}))),
            TextOf(Merged(Snapshots(log, {Decoder::Path::kPlain}))))
      << log;
}

constexpr char kRest[] = "k.cu:7: f: block: [0,0,0], thread: [0,0,0] Assertion `i < n` failed.\n";

TEST(FastPath, FollowsALineToAnotherSiteWhenASiteIsRenamed) {
  const std::string once = fmt::format("s/d/{0}[/{0}}} /{0}", kRest);
  ExpectBothPathsAgree(once + once);
}

TEST(Merging, LeavesAFindingWithNoSightingWithoutOne) {
  v1::Observation timed;
  timed.add_asserts()->mutable_seen()->mutable_read_at()->set_seconds(1);
  v1::Observation bare;
  bare.set_progress(1);
  bare.add_asserts();

  Merge(timed, bare);

  EXPECT_FALSE(bare.asserts(0).seen().has_read_at());
}

TEST(FastPath, NamesARankWhoseTagHasANulInIt) {
  ExpectBothPathsAgree(fmt::format("[rank0{}]: x\n{}", '\0', kRest));
}

TEST(FastPath, PassesOverATagThatOnlyCleaningShowsBehindALookalike) {
  for (const char* lookalike : {"[rank22 ", "[rank2 "})
    ExpectBothPathsAgree(fmt::format("{}[{}rank2]: x\n{}", lookalike, '\0', kRest));
}

TEST(FastPath, NamesARankWhoseFirstLineIsTheProbes) {
  ExpectBothPathsAgree(
      fmt::format("[rank0]: firstfault probe: KeyError: 1\n[rank0]: x\n{}", kRest));
}

TEST(FastPath, NamesARankWhateverCleaningTakesFromBehindItsTag) {
  using namespace std::string_literals;
  for (const std::string& after : {"  \0 x"s, "  \x1b[0m x"s, " \xC2\xA0 x"s,
                                   "  [repeated 2x across cluster]"s, " \0 x"s, "I \r\r\r\r"s}) {
    for (const char* other : {"  x", " x"}) {
      for (const bool other_first : {false, true}) {
        std::array lines = {"[rank0]:" + after + "\n", "[rank0]:"s + other + "\n"};
        if (other_first) std::swap(lines[0], lines[1]);
        ExpectBothPathsAgree(lines[0] + lines[1] + kRest);
      }
    }
  }
}

// Stored alerts carry these ids, so they may never change.
TEST(StreamId, IsFrozen) {
  v1::StreamKey stream;
  stream.set_job_id("4711");
  stream.set_log("/logs/train.log");
  stream.set_prefix("task 2 default3");
  stream.mutable_run()->set_launcher_restart(0);
  EXPECT_EQ(StreamId(stream), "724302d76f61ce0ab055caba8d3053bc");
}

}  // namespace
}  // namespace firstfault::testing
