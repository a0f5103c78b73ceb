#include "rules/mask_texts.h"

#include "firstfault/v1/model.pb.h"

namespace firstfault {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

bool IsIdOrPath(const FieldDescriptor& field) {
  const std::string_view name = field.name();
  if (name == "source") return field.containing_type() == v1::Observation::descriptor();
  return name == "id" || name == "job_id" || name == "replaces" || name == "path" ||
         name == "other_generation_names";
}

bool MayHoldText(const FieldDescriptor& field) {
  const google::protobuf::Descriptor* type = field.message_type();
  if (type == nullptr) return field.type() == FieldDescriptor::TYPE_STRING && !IsIdOrPath(field);
  return type != v1::StreamKey::descriptor() && type != v1::Sighting::descriptor() &&
         type != v1::Step::descriptor();
}

// A label's name may be all that shows its value to be a secret.
bool MaskLabel(const Secrets& secrets, Message& label) {
  const google::protobuf::Reflection& reflection = *label.GetReflection();
  const FieldDescriptor* value = label.GetDescriptor()->map_value();
  const std::string name = reflection.GetString(label, label.GetDescriptor()->map_key()) + "=";
  const std::optional<std::string> masked =
      secrets.Masked(name + reflection.GetString(label, value));
  if (!masked || !masked->starts_with(name)) return false;
  reflection.SetString(&label, value, masked->substr(name.size()));
  return true;
}

bool MaskList(const Secrets& secrets, Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  bool any = false;
  std::string scratch;
  for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
    if (field->message_type() != nullptr) {
      Message& entry = *reflection.MutableRepeatedMessage(&message, field, i);
      any |= field->name() == "labels" ? MaskLabel(secrets, entry)
                                       : !field->is_map() && MaskTexts(secrets, entry);
    } else if (std::optional<std::string> masked = secrets.Masked(
                   reflection.GetRepeatedStringReference(message, field, i, &scratch))) {
      reflection.SetRepeatedString(&message, field, i, *std::move(masked));
      any = true;
    }
  }
  return any;
}

}  // namespace

bool MaskTexts(const Secrets& secrets, Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  bool any = false;
  std::string scratch;
  for (const FieldDescriptor* field : fields) {
    if (!MayHoldText(*field)) continue;
    if (field->is_repeated()) {
      any |= MaskList(secrets, message, field);
    } else if (field->message_type() != nullptr) {
      any |= MaskTexts(secrets, *reflection.MutableMessage(&message, field));
    } else if (std::optional<std::string> masked =
                   secrets.Masked(reflection.GetStringReference(message, field, &scratch))) {
      reflection.SetString(&message, field, *std::move(masked));
      any = true;
    }
  }
  return any;
}

}  // namespace firstfault
