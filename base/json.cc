#include "base/json.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>

#include <memory>
#include <stdexcept>
#include <vector>

#include "base/text.h"

namespace firstfault {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Protobuf would complain of bytes that are not UTF-8, and drop them.
void RepairText(Message& message) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const int repeats = field->is_repeated() ? access.FieldSize(message, field) : 0;
    const auto repaired = [](const std::string& text) { return ToField(text, text.size()); };
    if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
      if (repeats == 0) RepairText(*access.MutableMessage(&message, field));
      for (int i = 0; i < repeats; ++i)
        RepairText(*access.MutableRepeatedMessage(&message, field, i));
    } else if (field->type() == FieldDescriptor::TYPE_STRING) {
      if (repeats == 0)
        access.SetString(&message, field, repaired(access.GetString(message, field)));
      for (int i = 0; i < repeats; ++i) {
        access.SetRepeatedString(&message, field, i,
                                 repaired(access.GetRepeatedString(message, field, i)));
      }
    }
  }
}

// With each map in the order of its keys, so that the same message always gives the same JSON.
std::string WireBytes(const Message& message) {
  const std::unique_ptr<Message> copy(message.New());
  copy->CopyFrom(message);
  RepairText(*copy);
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream output(&stream);
    output.SetSerializationDeterministic(true);
    copy->SerializeToCodedStream(&output);
  }
  return bytes;
}

std::string Written(const Message& message, bool indent) {
  static google::protobuf::util::TypeResolver* const kTypes =
      google::protobuf::util::NewTypeResolverForDescriptorPool(
          "type.googleapis.com", google::protobuf::DescriptorPool::generated_pool());
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indent;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  const auto status = google::protobuf::util::BinaryToJsonString(
      kTypes, "type.googleapis.com/" + message.GetTypeName(), WireBytes(message), &json, options);
  if (!status.ok()) throw std::invalid_argument("cannot write JSON: " + status.ToString());
  return json;
}

}  // namespace

std::string ToJson(const Message& message) { return Written(message, true); }

std::string ToJsonLine(const Message& message) { return Written(message, false); }

}  // namespace firstfault
