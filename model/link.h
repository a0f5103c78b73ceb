#pragma once

#include <algorithm>
#include <string_view>

#include "absl/strings/match.h"

namespace firstfault {

// Whether a page or a chat message may link to it.
inline bool IsWebLink(std::string_view url) {
  constexpr std::size_t kLongest = 1000;
  const auto has_scheme = [&](absl::string_view scheme) {
    return url.size() > scheme.size() &&
           absl::StartsWithIgnoreCase({url.data(), url.size()}, scheme);
  };
  const auto is_plain = [](unsigned char c) {
    return c > ' ' && c != 0x7f && c != '<' && c != '>' && c != '|' && c != '"';
  };
  return (has_scheme("http://") || has_scheme("https://")) && url.size() <= kLongest &&
         std::ranges::all_of(url, is_plain);
}

}  // namespace firstfault
