// What is remembered about one line must hold for every line of its shape.

#include "decoder/formats/shaped.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "decoder/formats/work.h"
#include "decoder/read/split_line.h"
#include "tests/support/decoding.h"

namespace firstfault::testing {
namespace {

int times_tested = 0;

bool HasColon(std::string_view text) {
  ++times_tested;
  return Contains(text, ":");
}

TEST(Shaped, IsTestedOnceForAllLinesOfItsShape) {
  times_tested = 0;
  for (const char* line : {"step 12: done", "step 98: done", "step 12: done"})
    EXPECT_TRUE(Shaped(line).Passes<HasColon>());
  EXPECT_EQ(times_tested, 1);

  const NoMemos afresh;
  EXPECT_TRUE(Shaped("step 12: done").Passes<HasColon>());
  EXPECT_EQ(times_tested, 2);
}

TEST(Shaped, HasAKeyThatEveryByteButADigitChanges) {
  std::set<std::uint64_t> hashes;
  std::size_t shapes = 0;
  for (std::size_t size = 1; size <= 100; ++size) {
    for (std::size_t at = 0; at < size; ++at) {
      std::string text(size, '0');
      const MemoKey zeros = Shaped(text).key();
      text[at] = '9';
      ASSERT_EQ(Shaped(text).key(), zeros) << text;
      for (const char byte : {'\0', ' ', '/', ':', '\xB0'}) {
        text[at] = byte;
        hashes.insert(Shaped(text).key().hash);
        ++shapes;
      }
    }
  }
  EXPECT_EQ(hashes.size(), shapes);
}

TEST(Shaped, HasAKeyThatNoLaterBytesErase) {
  const std::string zero_factor = "\x93\xFD\x59\x66\xB8\xFE\xE8\xD6 and eight more";
  EXPECT_NE(Shaped("sixteen bytes: a" + zero_factor).key(),
            Shaped("sixteen bytes: b" + zero_factor).key());
}

TEST(Shaped, SpreadsItsPartsOfOneSizeOverATable) {
  const std::string text(1010, 'x');
  const Shaped line(text);
  ASSERT_NE(line.key().hash, 0);
  std::set<std::uint16_t> low_bits;
  for (std::size_t start = 0; start < 1000; ++start)
    low_bits.insert(static_cast<std::uint16_t>(line.Part(line->substr(start, 10)).key().hash));
  EXPECT_GT(low_bits.size(), 950);
}

TEST(Shaped, GivesEachPartItsOwnAnswers) {
  for (const std::size_t padding : {std::size_t{0}, Shaped::kLongest}) {
    const std::string text = "a:b c" + std::string(padding, ' ');
    const Shaped line(text);
    EXPECT_TRUE(line.Passes<HasColon>());
    for (std::size_t start = 0; start < 5; ++start) {
      for (std::size_t size = 0; size < 5; ++size) {
        const std::string_view part = line->substr(start, size);
        EXPECT_EQ(line.Part(part).Passes<HasColon>(), Contains(part, ":")) << part;
      }
    }
  }
}

std::string Described(const Grammar& grammar, std::string_view line) {
  const SplitLine split(grammar, line);
  std::string text;
  for (const Piece& piece : split.pieces()) {
    const Origin& it = piece.origin;
    const auto number = [](auto value) { return value ? std::to_string(*value) : "-"; };
    const auto printed = it.printed();
    text += fmt::format("{} {} {} {} {} {} {} {} {} <{}>\n", it.layers(), it.Key(Layer::kNone),
                        number(it.rank()), number(it.local_rank()), number(it.speaker), it.host(),
                        it.labelled_by_logger(), printed ? absl::ToUnixNanos(printed->time) : 0,
                        split.MayAssert(piece), *piece.text);
  }
  return text;
}

TEST(Prefixes, ARememberedSplitIsTheLinesOwnWhateverTheDigits) {
  constexpr std::array kPrefixes = {"2025-03-04T10:00:01.123Z ",
                                    "[2025-06-23 14:27:35 TP0] ",
                                    "01:13:14 ",
                                    "[1,3]<stderr>:",
                                    "[3] ",
                                    "[rank3]: ",
                                    "[rank4294967295]: ",
                                    "[rank2]:",
                                    "[default2]:",
                                    "[trainer|11|3]:",
                                    "(VllmWorker TP0 pid=41) ",
                                    "(Name pid=41, ip=192.0.2.11) ",
                                    " 7: ",
                                    "192.0.2.10: ",
                                    "node02:11: ",
                                    "job7/3> ",
                                    "\r"};
  const auto with_template = Grammar::Create(
      {.dialects = {"(?P<condition>check 7) failed"}, .line_prefixes = {"job7/${rank}> "}});
  ASSERT_TRUE(with_template.ok());
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const Grammar& grammar = *(round % 4 == 0 ? *with_template : DefaultGrammar());
    std::string line;
    for (std::size_t left = 1 + random() % 3; left > 0; --left)
      line += kPrefixes[random() % kPrefixes.size()];
    line += round % 3 == 0 ? "check 7 failed" : "step 5";
    for (int variant = 0; variant < 6; ++variant) {
      const std::string remembered = Described(grammar, line);
      const NoMemos afresh;
      ASSERT_EQ(remembered, Described(grammar, line)) << line;
      for (char& c : line) {
        if (IsDigit(c) && random() % 4 == 0) c = static_cast<char>('0' + random() % 10);
      }
    }
  }
}

TEST(Prefixes, ANumberCountsOnlyIfItFits) {
  const auto speaker = [](std::string_view line) {
    return SplitLine(*DefaultGrammar(), line).pieces()[0].origin.speaker;
  };
  EXPECT_EQ(speaker("[rank004294967295]: x"), 4294967295);
  EXPECT_EQ(speaker("[rank004294967296]: x"), std::nullopt);
  EXPECT_EQ(speaker("[rank000000000007]: x"), 7);
}

TEST(Prefixes, AClockMayCountHoursPastADay) {
  EXPECT_EQ(*SplitLine(*DefaultGrammar(), "31:13:14 step 5").pieces()[0].text, "step 5");
}

TEST(Activity, ARequestIsLookedAtEvenIfColourHidesItsQuote) {
  EXPECT_TRUE(MayShowActivity("\"GET /v1 HTTP/1.1\" \x1b[32m200 OK\x1b[0m"));
  EXPECT_FALSE(MayShowActivity("\"GET /v1 HTTP/1.1\" \x1b[32m204 OK\x1b[0m"));
}

TEST(Activity, ALineIsIdleOnlyIfNoneOfItsShapeShowsAny) {
  EXPECT_TRUE(IsIdle("  - local_batch_size: 16"));
  for (const char* line : {"step 5", "st\x1b[0mep 5", "\"GET /start\" 204 OK", "x\rstep 5"})
    EXPECT_FALSE(IsIdle(line)) << line;
}

}  // namespace
}  // namespace firstfault::testing
