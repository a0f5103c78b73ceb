#include "base/json.h"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <google/protobuf/timestamp.pb.h>
#include <google/protobuf/util/json_util.h>
#include <utf8.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "absl/strings/escaping.h"
#include "absl/time/civil_time.h"
#include "base/text.h"

namespace firstfault {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Timestamp;

// Controls, what a terminal would act on unseen, and what could end a page's script.
constexpr std::pair<char32_t, char32_t> kEscaped[] = {
    {0, 0x1f},          {'<', '<'},         {'>', '>'},        {0x7f, 0x9f},     {0xad, 0xad},
    {0x600, 0x603},     {0x6dd, 0x6dd},     {0x70f, 0x70f},    {0x17b4, 0x17b5}, {0x200b, 0x200f},
    {0x2028, 0x202e},   {0x2060, 0x2064},   {0x206a, 0x206f},  {0xfeff, 0xfeff}, {0xfff9, 0xfffb},
    {0x1d173, 0x1d17a}, {0xe0001, 0xe0001}, {0xe0020, 0xe007f}};

std::size_t FindUnplain(std::string_view text) {
  const auto unplain = [](auto c) {
    return (c < ' ') | (c > '~') | (c == '"') | (c == '\\') | (c == '<') | (c == '>');
  };
  return FirstPlace(
      0, text.size(), [&](std::size_t at) { return unplain(SixteenAt(&text[at])); },
      [&](std::size_t at) { return unplain(static_cast<unsigned char>(text[at])) != 0; });
}

std::string ByProtobuf(const Message& message) {
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json);
  if (!status.ok()) throw std::invalid_argument("cannot write JSON: " + status.ToString());
  return json;
}

// Protobuf's own printer gives the same values, but takes longer than decoding or storing them did.
class JsonWriter {
 public:
  explicit JsonWriter(bool indent) : indent_(indent) {}

  std::string Take() && { return std::move(json_); }

  void AddMessage(const Message& message) {
    const google::protobuf::Descriptor& type = *message.GetDescriptor();
    if (type.well_known_type() == google::protobuf::Descriptor::WELLKNOWNTYPE_TIMESTAMP)
      return AddTime(*google::protobuf::DynamicCastToGenerated<Timestamp>(&message));
    if (type.well_known_type() != google::protobuf::Descriptor::WELLKNOWNTYPE_UNSPECIFIED) {
      json_ += ByProtobuf(message);
      return;
    }
    const Holder holder{message, *message.GetReflection()};
    Open('{');
    for (int i = 0; i < type.field_count(); ++i) {
      const FieldDescriptor* field = type.field(i);
      if (field->has_presence() && !holder.reflection.HasField(message, field)) continue;
      StartItem();
      json_ += '"';
      json_ += field->name();
      json_ += '"';
      AddColon();
      field->is_repeated() ? AddList(holder, field) : AddValue(holder, field, kSingle);
    }
    Close('}');
  }

 private:
  struct Holder {
    const Message& message;
    const google::protobuf::Reflection& reflection;
  };
  static constexpr int kSingle = -1;

  void BreakLine() {
    if (!indent_) return;
    json_ += '\n';
    json_.append(depth_, ' ');
  }
  void Open(char bracket) {
    json_ += bracket;
    ++depth_;
    empty_ = true;
  }
  void StartItem() {
    if (!std::exchange(empty_, false)) json_ += ',';
    BreakLine();
  }
  void AddColon() {
    json_ += ':';
    if (indent_) json_ += ' ';
  }
  void Close(char bracket) {
    --depth_;
    if (!std::exchange(empty_, false)) BreakLine();
    json_ += bracket;
  }

  void AddList(Holder holder, const FieldDescriptor* field) {
    if (field->is_map()) return AddMap(holder, field);
    Open('[');
    for (int i = 0, size = holder.reflection.FieldSize(holder.message, field); i < size; ++i) {
      StartItem();
      AddValue(holder, field, i);
    }
    Close(']');
  }

  // Keys are strings in all that we print.
  void AddMap(Holder holder, const FieldDescriptor* field) {
    std::vector<std::pair<std::string, const Message*>> entries;
    for (int i = 0, size = holder.reflection.FieldSize(holder.message, field); i < size; ++i) {
      const Message& entry = holder.reflection.GetRepeatedMessage(holder.message, field, i);
      entries.emplace_back(
          entry.GetReflection()->GetString(entry, field->message_type()->map_key()), &entry);
    }
    std::ranges::sort(entries);
    Open('{');
    for (const auto& [key, entry] : entries) {
      StartItem();
      AddString(key);
      AddColon();
      AddValue({*entry, *entry->GetReflection()}, field->message_type()->map_value(), kSingle);
    }
    Close('}');
  }

  void AddValue(Holder holder, const FieldDescriptor* field, int index) {
    const auto& [message, reflection] = holder;
#define VALUE(Type, ...)                                                 \
  (index == kSingle                                                      \
       ? reflection.Get##Type(message, field __VA_OPT__(, ) __VA_ARGS__) \
       : reflection.GetRepeated##Type(message, field, index __VA_OPT__(, ) __VA_ARGS__))
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return AddMessage(VALUE(Message));
      case FieldDescriptor::CPPTYPE_INT32:
        return AddInteger(VALUE(Int32));
      case FieldDescriptor::CPPTYPE_UINT32:
        return AddInteger(VALUE(UInt32));
      // Doubles cannot hold these, so they are strings.
      case FieldDescriptor::CPPTYPE_INT64:
        return AddString(fmt::to_string(VALUE(Int64)));
      case FieldDescriptor::CPPTYPE_UINT64:
        return AddString(fmt::to_string(VALUE(UInt64)));
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return AddDouble(VALUE(Double));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return AddDouble(VALUE(Float));
      case FieldDescriptor::CPPTYPE_BOOL:
        json_ += VALUE(Bool) ? "true" : "false";
        return;
      case FieldDescriptor::CPPTYPE_ENUM: {
        const int number = VALUE(EnumValue);
        const auto* value = field->enum_type()->FindValueByNumber(number);
        return value == nullptr ? AddInteger(number) : AddString(value->name());
      }
      case FieldDescriptor::CPPTYPE_STRING: {
        std::string unused;
        const std::string& text = VALUE(StringReference, &unused);
        return field->type() == FieldDescriptor::TYPE_BYTES ? AddString(absl::Base64Escape(text))
                                                            : AddString(text);
      }
    }
#undef VALUE
  }

  void AddInteger(std::int64_t number) {
    const fmt::format_int digits(number);
    json_.append(digits.data(), digits.size());
  }

  void AddDouble(double number) {
    if (!std::isfinite(number))
      return AddString(std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
    json_ += fmt::to_string(number);
  }

  void AddTime(const Timestamp& time) {
    constexpr absl::CivilSecond kEpoch(1970);
    const absl::CivilSecond civil = kEpoch + time.seconds();
    int fraction = time.nanos();
    if (civil.year() < 1 || civil.year() > 9999 || fraction < 0 || fraction > 999'999'999)
      throw std::invalid_argument("cannot write JSON: a time is out of range");
    json_ += fmt::format(FMT_COMPILE("\"{:04}-{:02}-{:02}T{:02}:{:02}:{:02}"), civil.year(),
                         civil.month(), civil.day(), civil.hour(), civil.minute(), civil.second());
    int digits = 9;
    for (; digits > 0 && fraction % 1000 == 0; digits -= 3) fraction /= 1000;
    if (digits > 0) json_ += fmt::format(FMT_COMPILE(".{:0{}}"), fraction, digits);
    json_ += "Z\"";
  }

  void AddString(std::string_view text) {
    json_ += '"';
    std::string repaired;
    if (FindUnplain(text) != kNowhere) {
      if (!IsUtf8(text)) text = repaired = ToField(text, text.size());
      for (std::size_t at = FindUnplain(text); at != kNowhere; at = FindUnplain(text)) {
        json_ += text.substr(0, at);
        const char* next = &text[at];
        AddCharacter(utf8::unchecked::next(next));
        text.remove_prefix(next - text.data());
      }
    }
    json_ += text;
    json_ += '"';
  }

  void AddCharacter(char32_t code) {
    constexpr std::u32string_view kShort = U"\"\\\b\f\n\r\t";
    if (const std::size_t at = kShort.find(code); at != kNowhere) {
      json_ += {'\\', "\"\\bfnrt"[at]};
    } else if (std::ranges::none_of(
                   kEscaped, [&](auto it) { return it.first <= code && code <= it.second; })) {
      utf8::append(code, json_);
    } else {
      for (const char16_t unit : utf8::utf8to16(utf8::utf32to8(std::u32string(1, code))))
        json_ += fmt::format(FMT_COMPILE("\\u{:04x}"), static_cast<unsigned>(unit));
    }
  }

  const bool indent_;
  std::string json_;
  std::size_t depth_ = 0;
  // Of the innermost open object or list.
  bool empty_ = false;
};

}  // namespace

std::string ToJson(const Message& message) {
  JsonWriter writer(true);
  writer.AddMessage(message);
  return std::move(writer).Take() + '\n';
}

std::string ToJsonLine(const Message& message) {
  JsonWriter writer(false);
  writer.AddMessage(message);
  return std::move(writer).Take();
}

}  // namespace firstfault
