#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "model/limits.h"

namespace firstfault {

// Room for one read. On AMD's Zen 3, the kernel's copy is several times slower when it lands a few
// bytes past its source's place in a page, which is just where malloc puts a large buffer.
class ReadBuffer {
 public:
  static constexpr std::size_t kSize = limits::kLineBytes;

  // For the bytes from `offset` in a file.
  std::span<char> For(std::uint64_t offset) { return {&pages_->bytes[offset % kPage], kSize}; }

 private:
  static constexpr std::size_t kPage = 4096;
  struct alignas(kPage) Pages {
    std::array<char, kSize + kPage> bytes;
  };
  std::unique_ptr<Pages> pages_ = std::make_unique_for_overwrite<Pages>();
};

}  // namespace firstfault
