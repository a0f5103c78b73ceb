#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "rules/pattern_index.h"
#include "rules/rule.h"

namespace firstfault {

// Finds passwords, tokens and keys in a log's text, so that none is saved, sent or shown.
class Secrets {
 public:
  // `compiled` is as for PatternIndex.
  static absl::StatusOr<Secrets> Create(std::vector<SecretShape> shapes,
                                        std::span<const std::string_view> compiled);

  // Parts of `text`, in order and apart.
  std::vector<std::string_view> FindIn(std::string_view text) const;
  // `text` with "***" for each secret, or nothing if it has none.
  std::optional<std::string> Masked(std::string_view text) const;
  std::string Mask(std::string_view text) const { return Masked(text).value_or(std::string(text)); }
  // For bytes whose places matter.
  void Overwrite(std::string& text, char filler) const;

  // That no shape's `readable` example has anything masked.
  absl::Status Check() const;
  const PatternIndex& index() const { return index_; }

 private:
  std::vector<SecretShape> shapes_;
  PatternIndex index_;
};

}  // namespace firstfault
