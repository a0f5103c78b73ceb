#include "base/json.h"

#include <gmock/gmock.h>
#include <google/protobuf/struct.pb.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "firstfault/v1/report.pb.h"

namespace firstfault::testing {
namespace {

TEST(Json, HasTheProtosNamesAndEmptyListsButNoUnsetOptionals) {
  v1::JobCoverage coverage;
  coverage.set_job_id("</script>");
  EXPECT_EQ(ToJsonLine(coverage),
            R"({"job_id":"\u003c/script\u003e","labels":{},"logs":[],"gaps":[]})");
  EXPECT_EQ(nlohmann::json::parse(ToJson(coverage)), nlohmann::json::parse(ToJsonLine(coverage)));
}

TEST(Json, PutsAMapsKeysInOrder) {
  v1::JobCoverage coverage;
  for (const char* key : {"d", "b", "e", "a", "c"}) (*coverage.mutable_labels())[key] = "";
  EXPECT_THAT(ToJsonLine(coverage),
              ::testing::HasSubstr(R"({"a":"","b":"","c":"","d":"","e":""})"));
}

TEST(Json, ReplacesBytesThatAreNotUtf8AtAnyDepth) {
  v1::JobCoverage coverage;
  coverage.add_gaps()->set_path("a\xff\xe2\x82");
  (*coverage.mutable_labels())["k\xff"] = "v\xff";
  const auto json = nlohmann::json::parse(ToJsonLine(coverage));
  EXPECT_EQ(json["gaps"][0]["path"], "a\uFFFD\uFFFD");
  EXPECT_EQ(json["labels"]["k\uFFFD"], "v\uFFFD");
}

TEST(Json, WritesAStructAsThePlainObject) {
  google::protobuf::Struct object;
  (*object.mutable_fields())["list"].mutable_list_value();
  (*object.mutable_fields())["object"].mutable_struct_value();
  (*object.mutable_fields())["text"].set_string_value("");
  EXPECT_EQ(ToJsonLine(object), R"({"list":[],"object":{},"text":""})");
}

}  // namespace
}  // namespace firstfault::testing
