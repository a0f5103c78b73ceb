#include "agent/saved/mapped_text.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

#include "base/process.h"

namespace firstfault::testing {
namespace {

class MappedText : public ::testing::Test {
 protected:
  MappedText() {
    while (text_.size() < 17 << 20) text_ += std::string(999, 'x') + std::to_string(text_.size());
    EXPECT_TRUE(WriteAll(descriptor(), text_));
  }

  int descriptor() const { return fileno(file_.get()); }

  // Calls `meddle` when the first window has been mapped, and before it is read.
  absl::Status TakeAll(std::size_t offset, std::function<void()> meddle) {
    return TakeMapped(descriptor(), offset, [&](std::string_view part) {
      if (meddle) std::exchange(meddle, nullptr)();
      taken_ += part;
      return true;
    });
  }

  std::unique_ptr<FILE, int (*)(FILE*)> file_{std::tmpfile(), std::fclose};
  std::string text_;
  std::string taken_;
};

TEST_F(MappedText, IsAllThatFollowsTheOffsetAndWhatIsAddedMeanwhile) {
  EXPECT_TRUE(TakeAll(12345, [&] { WriteAll(descriptor(), "more\n"); }).ok());
  EXPECT_TRUE(taken_ == text_.substr(12345) + "more\n");
}

TEST_F(MappedText, SurvivesATruncationAndSaysSo) {
  constexpr std::size_t kKept = 1 << 20;
  EXPECT_TRUE(absl::IsDataLoss(TakeAll(0, [&] { EXPECT_EQ(ftruncate(descriptor(), kKept), 0); })));
  EXPECT_TRUE(taken_.starts_with(text_.substr(0, kKept)));
  EXPECT_EQ(taken_.find_first_not_of('\n', kKept), std::string::npos);
}

TEST_F(MappedText, SaysSoIfTheFileIsCutBeyondTheWindowInHand) {
  EXPECT_TRUE(
      absl::IsDataLoss(TakeAll(0, [&] { EXPECT_EQ(ftruncate(descriptor(), 9 << 20), 0); })));
}

}  // namespace
}  // namespace firstfault::testing
