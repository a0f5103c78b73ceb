#pragma once

#include <toml++/toml.h>

#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "rules/builtin.h"

namespace firstfault {

// Its text names the file, the line and the reason.
struct BadRules : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Takes the values out of one row's table. Every mistake throws BadRules.
class TableReader {
 public:
  TableReader(const RulesFile& file, const toml::table& table) : file_(file), table_(table) {}

  std::string place() const { return PlaceOf(table_); }
  bool of_site() const { return file_.of_site; }
  bool Has(std::string_view key) const { return table_.contains(key); }

  // These give nothing, or false, for a key that is left out.
  std::string Text(std::string_view key);
  // One text, or a list of them.
  std::vector<std::string> Texts(std::string_view key);
  bool Flag(std::string_view key);
  std::optional<double> Number(std::string_view key);
  // The places in `choices` of the key's texts.
  std::vector<int> Choices(std::string_view key, const std::vector<std::string>& choices);

  void Require(std::string_view key) const;
  // Call it last, to refuse a key that nothing asked for.
  void Finish() const;
  [[noreturn]] void Refuse(std::string_view key, std::string_view reason) const;

 private:
  const toml::node* Take(std::string_view key);
  std::string PlaceOf(const toml::node& node) const;

  const RulesFile& file_;
  const toml::table& table_;
  std::set<std::string_view> asked_;
};

}  // namespace firstfault
