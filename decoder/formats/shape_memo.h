#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace firstfault {

// While one lives, every memo on this thread works its answers out afresh, as the plain path must.
class NoMemos {
 public:
  NoMemos() { ++living_; }
  NoMemos(const NoMemos&) = delete;
  NoMemos& operator=(const NoMemos&) = delete;
  ~NoMemos() { --living_; }

  static bool now() { return living_ > 0; }

 private:
  static constinit inline thread_local int living_ = 0;
};

// Stands for a text, or for all texts of one shape.
struct MemoKey {
  std::uint64_t hash = 0;
  // So that an answer's offsets lie within the text, whatever the hashes do.
  std::size_t size = 0;

  static MemoKey Exact(std::string_view text);
  // For another question about the same text.
  MemoKey With(std::uint64_t number) const {
    // A table goes by the low bits, so all of the number's must reach them.
    const std::uint64_t sum = hash + number * 0xD6E8FEB86659FD93U;
    return {(sum ^ sum >> 32) * 0x9E3779B97F4A7C15U, size};
  }
  bool operator==(const MemoKey&) const = default;
};

// The latest answers to a question that takes far longer than hashing the text does. The table
// stays smallest if kMost is just under 7/8 of a power of two.
template <class Answer, std::size_t kMost>
class ShapeMemo {
 public:
  // The result is valid until the next call, which `work_out` must not make.
  template <class WorkOut>
  [[gnu::always_inline]] Answer& Recall(MemoKey key, WorkOut work_out) {
    const auto known = answers_.find(key);
    if (known != answers_.end() && !NoMemos::now()) [[likely]]
      return known->second;
    return Keep(key, work_out);
  }

 private:
  struct Hash {
    std::size_t operator()(MemoKey key) const { return key.hash; }
  };

  template <class WorkOut>
  [[gnu::noinline]] Answer& Keep(MemoKey key, WorkOut work_out) {
    const Answer answer = work_out();
    if (NoMemos::now()) return unkept_ = answer;
    if (answers_.size() == kMost) {
      answers_.clear();
      answers_.reserve(kMost);
    }
    return answers_[key] = answer;
  }

  absl::flat_hash_map<MemoKey, Answer, Hash> answers_;
  Answer unkept_{};
};

}  // namespace firstfault
