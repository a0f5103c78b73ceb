// Checks the built-in rules, and writes Grammar::Create with their compiled indexes.
// usage: precompile-rules OUTPUT.cc

#include <fmt/core.h>

#include <fstream>
#include <iostream>

#include "absl/strings/escaping.h"
#include "decoder/formats/grammar.h"

int main(int count, char** arguments) {
  const auto grammar = firstfault::Grammar::Create({}, {});
  if (count != 2 || !grammar.ok()) {
    std::cerr << (count != 2 ? "name the output file" : grammar.status().message()) << '\n';
    return 1;
  }
  std::ofstream out(arguments[1]);
  out << fmt::format(R"(#include "decoder/formats/grammar.h"

absl::StatusOr<std::shared_ptr<const firstfault::Grammar>> firstfault::Grammar::Create(
    const GrammarOptions& options) {{
  using namespace std::string_view_literals;
  static constexpr std::string_view kCompiled[] = {{"{}"sv, "{}"sv}};
  return Create(options, kCompiled);
}}
)",
                     absl::CEscape((*grammar)->index.Serialize()),
                     absl::CEscape((*grammar)->secrets.index().Serialize()));
  return out.flush() ? 0 : 1;
}
