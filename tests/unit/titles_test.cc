// Reasons and signatures in words.

#include "report/words/titles.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "tests/support/decoding.h"

namespace firstfault::testing {
namespace {

TEST(Titles, EachLeadsBackToItsReason) {
  for (const auto& [name, title] : ReasonRows()) {
    EXPECT_EQ(ReasonTitle(name), title);
    EXPECT_EQ(ReasonWithTitle(title), name);
    EXPECT_FALSE(Contains(title, ",") || Contains(title, " at ")) << title;
  }
  EXPECT_EQ(ReasonTitle("objstore-lease"), "objstore lease");
  EXPECT_EQ(ReasonWithTitle("objstore lease"), "objstore-lease");
}

TEST(Titles, ASignatureKeepsItsPlaceAndLeadsBack) {
  const std::pair<const char*, const char*> cases[] = {
      {"xid-bus", "a GPU fell off the bus"},
      {"gpu-memory at my file.py:24", "out of GPU memory at my file.py:24"},
      {"SIGSEGV", "SIGSEGV"},
      {"KeyError: #", "KeyError: <n>"},
      {"MyError: argument ## has # rows", "MyError: argument #<n> has <n> rows"},
      {"KeyError at data.py:64", "KeyError at data.py:64"},
  };
  for (const auto& [signature, title] : cases) {
    EXPECT_EQ(SignatureTitle(signature), title);
    EXPECT_EQ(SignatureWithTitle(title), signature);
  }
  EXPECT_EQ(SignatureTitle("k.cu:7: at most #1"), "k.cu:7: at most #1");
}

TEST(Titles, ABareExitsSignatureIsWords) {
  const std::pair<const char*, const char*> cases[] = {
      {"[firstfault] the job exited with status 3", "exit status 3"},
      {"srun: error: n2: task 1: Exited with exit code 3", "exit status 3"},
      {"[firstfault] the job was ended by signal 34", "signal 34"},
  };
  for (const auto& [log, signature] : cases) {
    EXPECT_EQ(ReportOn(std::string(log) + "\n").cause().signature(), signature);
    EXPECT_EQ(SignatureTitle(signature), signature);
  }
}

}  // namespace
}  // namespace firstfault::testing
