#include "agent/saved/fields.h"

#include <csv.h>

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>

#include "rules/pattern.h"

namespace firstfault {
namespace {

constexpr std::size_t kDeepestJson = 64;

// The parser does not say where it is, so its input keeps count.
struct CountingInput {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  CountingInput& operator++() {
    ++*bytes;
    if (*at++ == '\n') ++*line;
    return *this;
  }
  bool operator==(const CountingInput& other) const { return at == other.at; }

  const char* at;
  std::size_t* bytes;
  std::uint32_t* line;
};

class FieldBuilder : public nlohmann::json_sax<nlohmann::json> {
 public:
  FieldBuilder(Field& root, const std::uint32_t& line) : root_(root), line_(line) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool number_integer(number_integer_t value) override { return Number(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return Number(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override {
    return Number(text);
  }
  bool string(string_t& value) override {
    Add(Field::Type::kText).text = value;
    return true;
  }
  bool key(string_t& name) override {
    name_ = name;
    return true;
  }
  bool start_object(std::size_t /*size*/) override { return Open(Field::Type::kObject); }
  bool start_array(std::size_t /*size*/) override { return Open(Field::Type::kList); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  Field& Add(Field::Type type) {
    Field& field = open_.empty() ? root_ : open_.back()->fields.emplace_back();
    field = {.type = type, .line = line_, .name = std::exchange(name_, {})};
    return field;
  }
  bool Number(std::string text) {
    Add(Field::Type::kNumber).text = std::move(text);
    return true;
  }
  bool Open(Field::Type type) {
    open_.push_back(&Add(type));
    return open_.size() <= kDeepestJson;
  }

  Field& root_;
  const std::uint32_t& line_;
  std::vector<Field*> open_;
  std::string name_;
};

struct CsvRows {
  static void EndCell(void* bytes, std::size_t size, void* self) {
    auto& rows = *static_cast<CsvRows*>(self);
    const std::string_view text(static_cast<const char*>(bytes), size);
    const std::size_t column = rows.row.fields.size();
    rows.row.fields.push_back(
        {.type = Field::Type::kText,
         .line = rows.line - static_cast<std::uint32_t>(std::ranges::count(text, '\n')),
         .name = column < rows.header.size() ? rows.header[column].text : "",
         .text = std::string(text)});
  }
  static void EndRow(int /*terminator*/, void* self) {
    auto& rows = *static_cast<CsvRows*>(self);
    if (rows.header.empty()) {
      rows.header.swap(rows.row.fields);
    } else if (rows.wanted) {
      rows.wanted = rows.take(rows.row, rows.header.size());
    }
    rows.row.fields.clear();
  }

  const TakeRow& take;
  std::uint32_t line;
  std::vector<Field> header;
  Field row;
  bool wanted = true;
};

}  // namespace

const Field* Field::Find(std::string_view wanted) const {
  const auto found = std::ranges::find(fields, wanted, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

std::string_view Field::TextOf(std::string_view wanted) const {
  const Field* found = Find(wanted);
  return found == nullptr ? std::string_view() : found->text;
}

JsonValue ParseJsonValue(std::string_view text, std::uint32_t line) {
  JsonValue value;
  FieldBuilder builder(value.root, line);
  value.whole =
      nlohmann::json::sax_parse(CountingInput{text.data(), &value.bytes, &line},
                                CountingInput{text.data() + text.size(), nullptr, nullptr},
                                &builder, nlohmann::json::input_format_t::json, /*strict=*/false);
  return value;
}

void ParseCsv(std::string_view text, std::uint32_t line, const TakeRow& take) {
  static const Pattern kHeader(
      R"(["@A-Za-z_][@\w. /"-]*(?P<divider>[,;\t])(?:["@A-Za-z_][@\w. /"-]*[,;\t]*)+\r?\n)");
  // Most lines fail this test, which is quicker than compiling the pattern.
  if (text.substr(0, text.find('\n')).find_first_of(",;\t") == std::string_view::npos) return;
  const auto header = kHeader.AtStart(text);
  if (!header) return;
  csv_parser parser{};
  csv_init(&parser, 0);
  csv_set_delim(&parser, header->Text("divider")->front());
  // A traceback's indents are part of it, and a progress bar's carriage returns end no row.
  csv_set_space_func(&parser, [](unsigned char c) -> int { return c == '\r'; });
  csv_set_term_func(&parser, [](unsigned char c) -> int { return c == '\n'; });
  csv_set_blk_size(&parser, 1 << 20);
  CsvRows rows{.take = take, .line = line - 1};
  while (!text.empty() && rows.wanted) {
    const std::string_view next = TakeLine(text);
    ++rows.line;
    csv_parse(&parser, next.data(), next.size(), CsvRows::EndCell, CsvRows::EndRow, &rows);
  }
  csv_fini(&parser, CsvRows::EndCell, CsvRows::EndRow, &rows);
  csv_free(&parser);
}

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size()) + 1);
  text.remove_prefix(line.size());
  return line;
}

}  // namespace firstfault
