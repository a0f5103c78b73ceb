#include "decoder/scan/template_cache.h"

#include <xxhash.h>

#include <algorithm>

#include "base/text.h"
#include "decoder/scan/rank_tags.h"

namespace firstfault {
namespace {

constexpr std::size_t kMostBytes = 12 << 20;
constexpr std::size_t kMostPerHead = 16;
constexpr std::size_t kHeadWithoutCoordinates = 64;

// It only narrows the choice of templates, each of which is then compared with the whole line.
std::uint64_t HashHead(std::string_view head) {
  thread_local std::string steady;
  steady.clear();
  AppendWithoutSeconds(head, steady);
  return XXH3_64bits(steady.data(), steady.size());
}

std::uint64_t HashAssertHead(std::string_view line) {
  // '[' is much rarer in these lines than any letter.
  for (std::size_t at = line.find('[', 8); at != std::string_view::npos;
       at = line.find('[', at + 1)) {
    if (line[at - 1] == ' ' && line[at - 2] == ':') return HashHead(line.substr(0, at));
  }
  return HashHead(line.substr(0, kHeadWithoutCoordinates));
}

}  // namespace

LineTemplate* TemplateCache::Find(std::string_view text, TemplateMatch& run) const {
  const std::string_view line = text.substr(0, text.find('\n') + 1);
  const auto bucket = by_head_.empty() ? by_head_.end() : by_head_.find(HashAssertHead(line));
  if (bucket == by_head_.end()) return nullptr;
  for (auto form = bucket->second.rbegin(); form != bucket->second.rend(); ++form) {
    if (run.Match(**form, text)) return form->get();
  }
  return nullptr;
}

LineTemplate* TemplateCache::Learn(std::string_view line, const PlainAssert& parsed) {
  std::unique_ptr<LineTemplate> form = LineTemplate::Learn(line, parsed);
  if (form == nullptr) return nullptr;
  if (bytes_ > kMostBytes) Clear();
  auto& bucket = by_head_[HashAssertHead(line)];
  if (bucket.size() == kMostPerHead) {
    bytes_ -= bucket.front()->bytes();
    bucket.erase(bucket.begin());
  }
  bytes_ += form->bytes();
  return bucket.emplace_back(std::move(form)).get();
}

}  // namespace firstfault
