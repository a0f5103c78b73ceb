#include "decoder/grammar.h"

#include <algorithm>
#include <tuple>

#include "decoder/evidence/classify.h"
#include "decoder/formats/envelope.h"
#include "decoder/formats/work.h"
#include "decoder/read/interpreter.h"

namespace firstfault {
namespace {

// Four bytes that short literals share, or that are rarer in public logs than their first four. The
// rest spare long literals a common first word, such as "running". They affect only speed.
constexpr std::string_view kAnchors[] = {"rror",
                                         "RROR",
                                         "sert",
                                         "ille",
                                         "ut P",
                                         "eepE",
                                         "at()",
                                         "ELLE",
                                         "lure",
                                         "(PCI",
                                         "gnal",
                                         "g low on memory",
                                         "memory pressure",
                                         "ation timed out",
                                         "hared libraries",
                                         "ted that one or"};

}  // namespace

bool Grammar::MayHoldEvidence(std::string_view text) const {
  return prefilter.Find(text, 0, [](Literal::Kind, std::size_t) { return true; }).literal !=
         nullptr;
}

const Prefilter& Grammar::watchful() const {
  std::call_once(watchful_once, [&] {
    std::vector<Literal> literals = prefilter.literals();
    std::ranges::copy(ActivityFilter().literals(), std::back_inserter(literals));
    watchful_filter.emplace(std::move(literals));
  });
  return *watchful_filter;
}

absl::StatusOr<std::shared_ptr<const Grammar>> Grammar::Create(const GrammarOptions& options) {
  absl::StatusOr<Dialects> dialects = Dialects::Create(options.dialects);
  if (!dialects.ok()) return dialects.status();
  absl::StatusOr<Prefixes> prefixes = Prefixes::Create(options.line_prefixes);
  if (!prefixes.ok()) return prefixes.status();

  std::vector<Literal> literals = {{.text = std::string(kRankTag), .kind = Literal::kRank},
                                   // With no-break spaces, from a web page.
                                   {"Assertion\xC2\xA0`"},
                                   {"device-side\xC2\xA0"
                                    "assert"}};
  for (const auto& more :
       {dialects->literals(), EvidenceLiterals(), EnvelopeLiterals(), Interpreter::Literals()}) {
    literals.insert(literals.end(), more.begin(), more.end());
  }
  const auto key = [](const Literal& literal) {
    return std::tie(literal.text, literal.ignore_case);
  };
  std::ranges::sort(literals, {}, key);
  literals.erase(std::ranges::unique(literals, {}, key).begin(), literals.end());
  return std::shared_ptr<const Grammar>(new Grammar{*std::move(dialects), *std::move(prefixes),
                                                    Prefilter(std::move(literals), kAnchors),
                                                    !options.no_context});
}

}  // namespace firstfault
