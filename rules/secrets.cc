#include "rules/secrets.h"

#include <fmt/core.h>

#include <algorithm>

namespace firstfault {

absl::StatusOr<Secrets> Secrets::Create(std::vector<SecretShape> shapes,
                                        std::span<const std::string_view> compiled) {
  std::vector<PatternIndex::Entry> entries;
  for (std::uint32_t id = 0; id < shapes.size(); ++id) {
    for (const std::string& pattern : shapes[id].alternatives) entries.push_back({pattern, id});
  }
  absl::StatusOr<PatternIndex> index = PatternIndex::Create(entries, compiled);
  if (!index.ok()) return index.status();
  Secrets secrets;
  secrets.shapes_ = std::move(shapes);
  secrets.index_ = *std::move(index);
  return secrets;
}

std::vector<std::string_view> Secrets::FindIn(std::string_view text) const {
  std::vector<std::string_view> found;
  for (const std::uint32_t id : index_.CandidatesIn(text)) {
    std::string_view rest = text;
    while (const auto match = shapes_[id].pattern.Find(rest)) {
      const std::optional<std::string_view> secret = match->Text("secret");
      if (secret && !secret->empty()) found.push_back(*secret);
      if (match->whole().empty()) break;
      rest = {match->whole().end(), rest.end()};
    }
  }
  std::ranges::sort(found, {}, &std::string_view::data);
  std::vector<std::string_view> apart;
  for (const std::string_view secret : found) {
    if (apart.empty() || apart.back().end() < secret.begin()) {
      apart.push_back(secret);
    } else {
      apart.back() = {apart.back().begin(), std::max(apart.back().end(), secret.end())};
    }
  }
  return apart;
}

std::optional<std::string> Secrets::Masked(std::string_view text) const {
  const std::vector<std::string_view> secrets = FindIn(text);
  if (secrets.empty()) return std::nullopt;
  std::string masked;
  for (const std::string_view secret : secrets) {
    masked.append(text.begin(), secret.begin()).append("***");
    text = {secret.end(), text.end()};
  }
  return masked.append(text);
}

void Secrets::Overwrite(std::string& text, char filler) const {
  for (const std::string_view secret : FindIn(text))
    std::fill_n(text.begin() + (secret.data() - text.data()), secret.size(), filler);
}

absl::Status Secrets::Check() const {
  for (const SecretShape& shape : shapes_) {
    for (const std::string& text : shape.readable) {
      if (const std::optional<std::string> masked = Masked(text)) {
        return absl::InvalidArgumentError(fmt::format(
            "{}: {}: what should stay readable becomes: {}", shape.place, shape.name, *masked));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace firstfault
