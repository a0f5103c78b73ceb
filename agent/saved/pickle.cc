#include "agent/saved/pickle.h"

#include <algorithm>
#include <stdexcept>

#include "absl/container/flat_hash_map.h"

namespace firstfault {

// Follows the opcodes that Python's pickletools module describes. A mistake throws.
class Pickle::Machine {
 public:
  struct Refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  Machine(std::string_view bytes, std::vector<Node>& nodes) : bytes_(bytes), nodes_(nodes) {}

  std::uint32_t Run() {
    for (char opcode = Take(1)[0]; opcode != '.'; opcode = Take(1)[0]) {
      if (!ReadScalar(opcode) && !ReadContainer(opcode) && !ReadBookkeeping(opcode))
        throw Refusal("it holds more than plain data, or is damaged");
      if (std::max({nodes_.size(), stack_.size(), memo_.size()}) > kMostValues)
        throw Refusal("it has over 2,000,000 values");
    }
    return stack_[Last(1)];
  }

 private:
  bool ReadScalar(char opcode) {
    switch (opcode) {
      case 'N':  // NONE
        stack_.push_back(0);
        return true;
      case 'G':  // BINFLOAT
        Take(8);
        return Push({});
      case '\x88':  // NEWTRUE
      case '\x89':  // NEWFALSE
        return PushNumber(opcode == '\x88' ? 1 : 0);
      case 'K':  // BININT1
        return PushNumber(Unsigned(1));
      case 'M':  // BININT2
        return PushNumber(Unsigned(2));
      case 'J':  // BININT
        return PushSigned(4);
      case '\x8a':  // LONG1
        return PushSigned(Unsigned(1));
      case '\x8c':  // SHORT_BINUNICODE
      case 'X':     // BINUNICODE
        return Push({.type = Type::kText, .text = Take(Unsigned(opcode == 'X' ? 4 : 1))});
      default:
        return false;
    }
  }

  bool ReadContainer(char opcode) {
    switch (opcode) {
      case '}':  // EMPTY_DICT
        return Push({.type = Type::kDict});
      case ']':  // EMPTY_LIST
      case ')':  // EMPTY_TUPLE
        return Push({.type = Type::kList});
      case 't':  // TUPLE
        return MakeTuple(TakeMark());
      case '\x85':  // TUPLE1 to TUPLE3
      case '\x86':
      case '\x87':
        return MakeTuple(Last(opcode - '\x84'));
      case 'a':  // APPEND
        return Fill(Type::kList, Last(1));
      case 'e':  // APPENDS
        return Fill(Type::kList, TakeMark());
      case 's':  // SETITEM
        return Fill(Type::kDict, Last(2));
      case 'u':  // SETITEMS
        return Fill(Type::kDict, TakeMark());
      default:
        return false;
    }
  }

  bool ReadBookkeeping(char opcode) {
    switch (opcode) {
      case '\x80':  // PROTO
      case '\x95':  // FRAME
        Take(opcode == '\x80' ? 1 : 8);
        return true;
      case '(':  // MARK
        marks_.push_back(stack_.size());
        LimitDepth(marks_.size());
        return true;
      case 'q':  // BINPUT
      case 'r':  // LONG_BINPUT
        return Remember(Unsigned(opcode == 'q' ? 1 : 4));
      case '\x94':  // MEMOIZE
        return Remember(memo_.size());
      case 'h':  // BINGET
      case 'j':  // LONG_BINGET
        return Recall(Unsigned(opcode == 'h' ? 1 : 4));
      default:
        return false;
    }
  }

  std::string_view Take(std::size_t size) {
    if (size > bytes_.size()) throw Refusal("it is cut short");
    const std::string_view taken = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return taken;
  }

  // Little-endian, of up to 8 bytes.
  std::uint64_t Unsigned(std::size_t size) {
    std::uint64_t value = 0;
    for (int shift = -8; const unsigned char byte : Take(size))
      value |= std::uint64_t{byte} << (shift += 8);
    return value;
  }

  bool Push(Node node) {
    stack_.push_back(nodes_.size());
    nodes_.push_back(std::move(node));
    return true;
  }

  bool PushNumber(std::uint64_t bits) {
    return Push({.type = Type::kNumber, .number = static_cast<std::int64_t>(bits)});
  }

  bool PushSigned(std::size_t size) {
    if (size > 8) {
      Take(size);
      return Push({});
    }
    const std::uint64_t sign = size == 0 ? 0 : std::uint64_t{1} << (8 * size - 1);
    return PushNumber((Unsigned(size) ^ sign) - sign);
  }

  bool Remember(std::uint32_t key) {
    memo_[key] = stack_[Last(1)];
    return true;
  }

  bool Recall(std::uint32_t key) {
    const auto found = memo_.find(key);
    if (found != memo_.end()) stack_.push_back(found->second);
    return found != memo_.end();
  }

  // Where the last `count` values of the stack begin.
  std::size_t Last(std::size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back()))
      throw Refusal("it is damaged");
    return stack_.size() - count;
  }

  std::size_t TakeMark() {
    if (marks_.empty()) throw Refusal("it is damaged");
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return mark;
  }

  static void LimitDepth(std::size_t depth) {
    if (depth > kDeepest) throw Refusal("it is nested over 32 deep");
  }

  void MoveInto(Node& node, std::size_t start) {
    for (std::size_t i = start; i < stack_.size(); ++i) {
      node.depth = std::max<int>(node.depth, nodes_[stack_[i]].depth + 1);
      LimitDepth(node.depth);
      node.items.push_back(stack_[i]);
    }
    stack_.resize(start);
  }

  bool MakeTuple(std::size_t start) {
    Node tuple{.type = Type::kList};
    MoveInto(tuple, start);
    return Push(std::move(tuple));
  }

  // The container lies just below `start`.
  bool Fill(Type type, std::size_t start) {
    const std::size_t count = stack_.size() - start;
    Node& container = nodes_[stack_[Last(count + 1)]];
    if (container.type != type || (type == Type::kDict && count % 2 != 0)) return false;
    MoveInto(container, start);
    return true;
  }

  std::string_view bytes_;
  std::vector<Node>& nodes_;
  std::vector<std::uint32_t> stack_;
  std::vector<std::size_t> marks_;
  absl::flat_hash_map<std::uint32_t, std::uint32_t> memo_;
};

absl::StatusOr<Pickle> Pickle::Parse(std::string_view bytes) {
  if (bytes.size() > kMostBytes) return absl::InvalidArgumentError("it is over 64 MiB");
  Pickle pickle;
  try {
    pickle.root_ = Machine(bytes, pickle.nodes_).Run();
  } catch (const Machine::Refusal& refusal) {
    return absl::InvalidArgumentError(refusal.what());
  }
  return pickle;
}

std::optional<std::int64_t> Pickle::Value::number() const {
  const Node& node = pickle_->nodes_[node_];
  return node.type == Type::kNumber ? std::optional(node.number) : std::nullopt;
}

std::string_view Pickle::Value::text() const { return pickle_->nodes_[node_].text; }

std::size_t Pickle::Value::size() const {
  const Node& node = pickle_->nodes_[node_];
  return node.items.size() / (node.type == Type::kDict ? 2 : 1);
}

Pickle::Value Pickle::Value::operator[](std::size_t index) const {
  const Node& node = pickle_->nodes_[node_];
  if (index >= size()) return {pickle_, 0};
  return {pickle_, node.items[node.type == Type::kDict ? 2 * index + 1 : index]};
}

Pickle::Value Pickle::Value::Find(std::string_view key) const {
  constexpr std::size_t kMostKeys = 48;
  const Node& node = pickle_->nodes_[node_];
  for (std::size_t i = 0; node.type == Type::kDict && i < std::min(size(), kMostKeys); ++i) {
    if (pickle_->nodes_[node.items[2 * i]].text == key) return (*this)[i];
  }
  return {pickle_, 0};
}

}  // namespace firstfault
