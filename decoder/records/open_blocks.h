#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "decoder/lines/cursor.h"
#include "decoder/lines/origin.h"
#include "firstfault/v1/state.pb.h"

namespace firstfault {

enum class BlockKind : char {
  kTraceback = 't',
  kAssertionReport = 'a',
  kLauncherSummary = 's',
  kFragment = 'f',
  kFaultStack = 'p',
  kLastError = 'n',
  kMessage = 'm',
};

// The records that span lines and have not ended. While there is one, every line is parsed.
class OpenBlocks {
 public:
  using Map = google::protobuf::Map<std::string, v1::OpenBlock>;

  OpenBlocks(Map& blocks, const Cursor& cursor) : blocks_(blocks), cursor_(cursor) {}

  bool empty() const { return blocks_.empty(); }

  // Whether any writer may have such a block. Asking is cheaper than making a key.
  bool Has(BlockKind kind) const { return (kinds_ & Bit(static_cast<char>(kind))) != 0; }

  v1::OpenBlock* Find(BlockKind kind, const Origin& origin) {
    return Has(kind) ? LookUp(kind, origin) : nullptr;
  }

  v1::OpenBlock& Open(BlockKind kind, const Origin& origin) {
    // One line can hold thousands of writers' pieces.
    if (blocks_.size() > 4 * kPatience) blocks_.clear();
    v1::OpenBlock& block = blocks_[Key(kind, origin)];
    kinds_ |= Bit(static_cast<char>(kind));
    found_kind_.reset();
    block.Clear();
    Extend(block);
    next_deadline_ = std::min(next_deadline_, block.deadline());
    return block;
  }

  // Whether `wanted` holds for a block of that kind whose writer printed one of the last lines.
  template <class Predicate>
  bool AnyRecent(BlockKind kind, Predicate wanted) const {
    constexpr std::uint64_t kRecentLines = 2;
    return std::ranges::any_of(blocks_, [&](const auto& block) {
      return block.first[0] == static_cast<char>(kind) &&
             block.second.deadline() + kRecentLines >= cursor_.line + kPatience &&
             wanted(block.second);
    });
  }

  void Extend(v1::OpenBlock& block) const { block.set_deadline(cursor_.line + kPatience); }
  void Close(BlockKind kind, const Origin& origin) {
    constexpr std::size_t kFew = 8;
    if (!Has(kind) || blocks_.erase(Key(kind, origin)) == 0) return;
    found_kind_.reset();
    if (blocks_.size() <= kFew) NoteKinds();
  }

  // Drops the blocks whose writers have been quiet for too many lines.
  void Expire() {
    if (cursor_.line <= next_deadline_) return;
    next_deadline_ = std::numeric_limits<std::uint64_t>::max();
    for (auto block = blocks_.begin(); block != blocks_.end();) {
      const std::uint64_t deadline = block->second.deadline();
      if (deadline >= cursor_.line) next_deadline_ = std::min(next_deadline_, deadline);
      block = deadline < cursor_.line ? blocks_.erase(block) : std::next(block);
    }
    found_kind_.reset();
    NoteKinds();
  }

  void Clear() {
    blocks_.clear();
    found_kind_.reset();
  }

  // For when the next file's line numbers start again.
  void ExtendAll() {
    for (auto& [key, block] : blocks_) Extend(block);
    next_deadline_ = 0;
  }

 private:
  static constexpr std::uint64_t kPatience = 256;

  static std::uint32_t Bit(char kind) { return 1U << (kind & 31); }
  void NoteKinds() {
    kinds_ = 0;
    for (const auto& block : blocks_) kinds_ |= Bit(block.first[0]);
  }

  v1::OpenBlock* LookUp(BlockKind kind, const Origin& origin) {
    const bool same_writer = last_writer_.Repeats(origin);
    if (std::exchange(found_kind_, kind) == kind && same_writer) return found_;
    const auto block = blocks_.find(Key(kind, origin));
    return found_ = block == blocks_.end() ? nullptr : &block->second;
  }

  // Valid until the next call.
  const std::string& Key(BlockKind kind, const Origin& origin) {
    std::array<char, 16> start = {static_cast<char>(kind)};
    char* end =
        std::to_chars(&start[1], &start.back(), origin.speaker ? std::int64_t{*origin.speaker} : -1)
            .ptr;
    *end++ = ' ';
    key_.assign(start.data(), end - start.data());
    origin.AppendKey(Layer::kNone, key_);
    return key_;
  }

  std::string key_;
  Map& blocks_;
  const Cursor& cursor_;
  std::uint64_t next_deadline_ = 0;
  // All at first, since the blocks may come from a saved state.
  std::uint32_t kinds_ = ~0U;
  // The last look-up, unless the blocks have changed since.
  LastWriter last_writer_;
  std::optional<BlockKind> found_kind_;
  v1::OpenBlock* found_ = nullptr;
};

}  // namespace firstfault
