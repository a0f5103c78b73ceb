#include "base/json.h"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <google/protobuf/timestamp.pb.h>
#include <google/protobuf/util/json_util.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ostream>
#include <stdexcept>

#include "absl/functional/function_ref.h"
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

using Take = absl::FunctionRef<void(std::string_view)>;

// Protobuf's own printer gives the same values, but takes longer than decoding or storing them did.
class JsonWriter {
 public:
  JsonWriter(bool indent, Take take) : indent_(indent), take_(take) {}

  void Write(const Message& message) {
    AddMessage(message);
    if (indent_) Add('\n');
    Flush();
  }

 private:
  struct Holder {
    const Message& message;
    const google::protobuf::Reflection& reflection;
  };
  static constexpr int kSingle = -1;
  static constexpr char kBadTime[] = "cannot write JSON: a time is out of range";

  void Flush() { take_({buffer_.data(), std::exchange(size_, 0)}); }
  void Add(char byte) {
    if (size_ == buffer_.size()) Flush();
    buffer_[size_++] = byte;
  }
  void Add(std::string_view text) {
    if (text.size() > buffer_.size() - size_) Flush();
    if (text.size() > buffer_.size()) return take_(text);
    size_ += text.copy(buffer_.data() + size_, text.size());
  }

  void AddMessage(const Message& message) {
    const google::protobuf::Descriptor& type = *message.GetDescriptor();
    if (type.well_known_type() == google::protobuf::Descriptor::WELLKNOWNTYPE_TIMESTAMP)
      return AddTime(*google::protobuf::DynamicCastToGenerated<Timestamp>(&message));
    if (type.well_known_type() != google::protobuf::Descriptor::WELLKNOWNTYPE_UNSPECIFIED) {
      Add(ByProtobuf(message));
      return;
    }
    const Holder holder{message, *message.GetReflection()};
    Open('{');
    for (int i = 0; i < type.field_count(); ++i) {
      const FieldDescriptor* field = type.field(i);
      if (field->has_presence() && !holder.reflection.HasField(message, field)) continue;
      StartItem();
      Add('"');
      Add(field->name());
      Add('"');
      AddColon();
      field->is_repeated() ? AddList(holder, field) : AddValue(holder, field, kSingle);
    }
    Close('}');
  }

  void BreakLine() {
    if (!indent_) return;
    Add('\n');
    for (std::size_t i = 0; i < depth_; ++i) Add(' ');
  }
  void Open(char bracket) {
    Add(bracket);
    ++depth_;
    empty_ = true;
  }
  void StartItem() {
    if (!std::exchange(empty_, false)) Add(',');
    BreakLine();
  }
  void AddColon() {
    Add(':');
    if (indent_) Add(' ');
  }
  void Close(char bracket) {
    --depth_;
    if (!std::exchange(empty_, false)) BreakLine();
    Add(bracket);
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
        Add(VALUE(Bool) ? "true" : "false");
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
    Add({digits.data(), digits.size()});
  }

  void AddDouble(double number) {
    if (!std::isfinite(number))
      return AddString(std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
    Add(fmt::to_string(number));
  }

  void AddTime(const Timestamp& time) {
    // A report's times mostly come many to a second.
    if (time.seconds() != second_ || second_text_.empty()) {
      constexpr absl::CivilSecond kEpoch(1970);
      const absl::CivilSecond civil = kEpoch + (second_ = time.seconds());
      if (civil.year() < 1 || civil.year() > 9999) throw std::invalid_argument(kBadTime);
      second_text_ =
          fmt::format(FMT_COMPILE("\"{:04}-{:02}-{:02}T{:02}:{:02}:{:02}"), civil.year(),
                      civil.month(), civil.day(), civil.hour(), civil.minute(), civil.second());
    }
    if (time.nanos() < 0 || time.nanos() > 999'999'999) throw std::invalid_argument(kBadTime);
    Add(second_text_);
    // The leading 1 keeps the zeros.
    const fmt::format_int nanos(1'000'000'000 + time.nanos());
    std::string_view fraction(nanos.data() + 1, 9);
    while (fraction.ends_with("000")) fraction.remove_suffix(3);
    if (!fraction.empty()) Add('.');
    Add(fraction);
    Add("Z\"");
  }

  void AddString(std::string_view text) {
    Add('"');
    std::string repaired;
    if (FindUnplain(text) != kNowhere) {
      if (!IsUtf8(text)) text = repaired = ToField(text, text.size());
      for (std::size_t at = FindUnplain(text); at != kNowhere; at = FindUnplain(text)) {
        Add(text.substr(0, at));
        const char* next = &text[at];
        AddCharacter(utf8::unchecked::next(next));
        text.remove_prefix(next - text.data());
      }
    }
    Add(text);
    Add('"');
  }

  void AddCharacter(char32_t code) {
    constexpr std::u32string_view kShort = U"\"\\\b\f\n\r\t";
    if (const std::size_t at = kShort.find(code); at != kNowhere) {
      Add('\\');
      Add("\"\\bfnrt"[at]);
    } else if (std::ranges::none_of(
                   kEscaped, [&](auto it) { return it.first <= code && code <= it.second; })) {
      Add(utf8::utf32to8(std::u32string(1, code)));
    } else {
      for (const char16_t unit : utf8::utf8to16(utf8::utf32to8(std::u32string(1, code))))
        Add(fmt::format(FMT_COMPILE("\\u{:04x}"), static_cast<unsigned>(unit)));
    }
  }

  const bool indent_;
  const Take take_;
  std::array<char, 32 << 10> buffer_;
  std::size_t size_ = 0;
  std::size_t depth_ = 0;
  // Of the innermost open object or list.
  bool empty_ = false;
  std::int64_t second_ = 0;
  std::string second_text_;
};

std::string Written(const Message& message, bool indent) {
  std::string json;
  JsonWriter(indent, [&](std::string_view text) { json += text; }).Write(message);
  return json;
}

}  // namespace

std::string ToJson(const Message& message) { return Written(message, true); }

std::string ToJsonLine(const Message& message) { return Written(message, false); }

void PrintJson(const Message& message, std::ostream& out) {
  JsonWriter(true, [&](std::string_view text) { out << text; }).Write(message);
}

}  // namespace firstfault
