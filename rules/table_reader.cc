#include "rules/table_reader.h"

#include <fmt/format.h>

#include <algorithm>

namespace firstfault {

std::string TableReader::PlaceOf(const toml::node& node) const {
  return fmt::format("{}, line {}", file_.name, node.source().begin.line);
}

void TableReader::Refuse(std::string_view key, std::string_view reason) const {
  const toml::node* node = table_.get(key);
  throw BadRules(
      fmt::format("{}: `{}` {}", PlaceOf(node != nullptr ? *node : table_), key, reason));
}

const toml::node* TableReader::Take(std::string_view key) {
  asked_.insert(key);
  return table_.get(key);
}

void TableReader::Require(std::string_view key) const {
  if (!Has(key)) Refuse(key, "is missing");
}

std::string TableReader::Text(std::string_view key) {
  const toml::node* node = Take(key);
  if (node == nullptr) return "";
  if (!node->is_string()) Refuse(key, "must be a text in quotes");
  return node->as_string()->get();
}

std::vector<std::string> TableReader::Texts(std::string_view key) {
  const toml::node* node = Take(key);
  if (node == nullptr) return {};
  if (node->is_string()) return {node->as_string()->get()};
  if (!node->is_array() || !node->is_homogeneous(toml::node_type::string))
    Refuse(key, "must be a text in quotes, or a list of them");
  std::vector<std::string> texts;
  for (const toml::node& item : *node->as_array()) texts.push_back(item.as_string()->get());
  return texts;
}

bool TableReader::Flag(std::string_view key) {
  const toml::node* node = Take(key);
  if (node != nullptr && !node->is_boolean()) Refuse(key, "must be true or false");
  return node != nullptr && node->as_boolean()->get();
}

std::optional<double> TableReader::Number(std::string_view key) {
  const toml::node* node = Take(key);
  if (node != nullptr && !node->is_number()) Refuse(key, "must be a number");
  return node == nullptr ? std::nullopt : node->value<double>();
}

std::vector<int> TableReader::Choices(std::string_view key,
                                      const std::vector<std::string>& choices) {
  std::vector<int> chosen;
  for (const std::string& text : Texts(key)) {
    const auto found = std::ranges::find(choices, text);
    if (found == choices.end())
      Refuse(key, fmt::format("is {}, which is none of {}", text, fmt::join(choices, ", ")));
    chosen.push_back(static_cast<int>(found - choices.begin()));
  }
  return chosen;
}

void TableReader::Finish() const {
  for (const auto& [key, node] : table_) {
    if (!asked_.contains(key.str()))
      Refuse(key.str(), fmt::format("is no key here; those are {}", fmt::join(asked_, ", ")));
  }
}

}  // namespace firstfault
