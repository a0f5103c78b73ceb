// Holds our JSON to what Protobuf's printer writes.

#include "base/json.h"

#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>
#include <utf8.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <random>

#include "firstfault/v1/report.pb.h"

namespace firstfault::testing {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::string ProtobufsJson(const Message& message, bool indent) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indent;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  EXPECT_TRUE(google::protobuf::util::MessageToJsonString(message, &json, options).ok());
  return json;
}

void FillAtRandom(Message& message, std::mt19937_64& random) {
  if (auto* time = dynamic_cast<google::protobuf::Timestamp*>(&message)) {
    constexpr std::array kUnits = {1, 1000, 1'000'000, 1'000'000'000};
    const int unit = kUnits[random() % kUnits.size()];
    time->set_seconds(static_cast<std::int64_t>(random() % 300'000'000'000) - 60'000'000'000);
    time->set_nanos(static_cast<int>(random() % 1'000'000'000) / unit * unit);
    return;
  }
  constexpr std::array kDoubles = {0.0,     -0.25, 1e-7,
                                   1.0 / 3, 1e21,  std::numeric_limits<double>::infinity()};
  const google::protobuf::Reflection& it = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    for (std::uint64_t left = random() % 3; left > 0; --left) {
#define PUT(Type, value) \
  field->is_repeated() ? it.Add##Type(&message, field, value) : it.Set##Type(&message, field, value)
      switch (field->cpp_type()) {
        case FieldDescriptor::CPPTYPE_INT32:
          PUT(Int32, static_cast<int>(random()));
          break;
        case FieldDescriptor::CPPTYPE_UINT32:
          PUT(UInt32, random());
          break;
        case FieldDescriptor::CPPTYPE_INT64:
          PUT(Int64, static_cast<std::int64_t>(random()));
          break;
        case FieldDescriptor::CPPTYPE_UINT64:
          PUT(UInt64, random());
          break;
        case FieldDescriptor::CPPTYPE_DOUBLE:
          PUT(Double, kDoubles[random() % kDoubles.size()]);
          break;
        case FieldDescriptor::CPPTYPE_FLOAT:
          PUT(Float, 0.5F);
          break;
        case FieldDescriptor::CPPTYPE_BOOL:
          PUT(Bool, random() % 2 == 0);
          break;
        case FieldDescriptor::CPPTYPE_ENUM:
          PUT(EnumValue, static_cast<int>(random() % 16));
          break;
        case FieldDescriptor::CPPTYPE_STRING:
          PUT(String, "<\"é\n" + std::to_string(random()));
          break;
        case FieldDescriptor::CPPTYPE_MESSAGE:
          FillAtRandom(field->is_repeated() ? *it.AddMessage(&message, field)
                                            : *it.MutableMessage(&message, field),
                       random);
      }
#undef PUT
      if (field->is_map()) break;
    }
  }
}

TEST(Json, HasProtobufsValuesForAnyReport) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 20; ++round) {
    v1::JobReport filled;
    if (round > 0) FillAtRandom(filled, random);
    v1::JobReport report;
    ASSERT_TRUE(report.ParseFromString(filled.SerializeAsString()));
    const auto expected = nlohmann::json::parse(ProtobufsJson(report, false));
    ASSERT_EQ(nlohmann::json::parse(ToJson(report)), expected);
    ASSERT_EQ(nlohmann::json::parse(ToJsonLine(report)), expected);
    ASSERT_EQ(ToJsonLine(report).find('\n'), std::string::npos);
  }
}

TEST(Json, EscapesWhatProtobufDoes) {
  for (const char32_t plane : {0x0, 0x10000, 0xe0000}) {
    v1::Value value;
    for (char32_t code = plane; code < plane + 0x10000; ++code) {
      if (code < 0xd800 || code > 0xdfff) utf8::append(code, *value.mutable_text());
    }
    EXPECT_TRUE(ToJson(value) == ProtobufsJson(value, true)) << "plane " << (plane >> 16);
  }
}

TEST(Json, ReplacesBytesThatAreNotUtf8) {
  v1::Value value;
  value.set_text("a\xff\xe2\x82");
  EXPECT_EQ(nlohmann::json::parse(ToJsonLine(value))["text"], "a\uFFFD\uFFFD");
}

}  // namespace
}  // namespace firstfault::testing
