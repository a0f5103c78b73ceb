#include "decoder/formats/probe_record.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "model/concerns.h"
#include "model/limits.h"
#include "model/own_evidence.h"

namespace firstfault {
namespace {

using Record = nlohmann::json;
using Phrases = std::map<std::string_view, std::string_view>;

constexpr int kRecordVersion = 1;
constexpr std::size_t kMostRecordFrames = 8;
constexpr std::size_t kMostRecordGroups = 8;

std::string WordOf(const Record& record, const char* key) {
  return ToField(record.value(key, ""), limits::kPrefixBytes);
}

std::string_view PhraseFor(const Phrases& phrases, std::string_view word) {
  const auto found = phrases.find(word);
  return found == phrases.end() ? "" : found->second;
}

// Its `says` and `stack` are those of a stack's line, so a later timeout shows them too. Its
// collective's `elements` is the number of ranks.
void ReadStall(const Record& record, v1::Evidence& evidence) {
  static const Phrases kDoing = {{"loader", "waiting for its DataLoader"},
                                 {"checkpoint", "saving or loading a checkpoint"},
                                 {"compile", "compiling"},
                                 {"backward", "in the backward pass"}};
  evidence.set_kind(v1::Cause::HANG);
  evidence.mutable_collective()->set_elements(record.value("world", 1U));
  evidence.set_says(record.contains("call") ? "waits" : "is");
  evidence.set_because(fmt::format("for over {} s", record.value("seconds", 0U)));
  evidence.set_message(record.contains("call")
                           ? WordOf(record, "call")
                           : std::string(PhraseFor(kDoing, WordOf(record, "doing"))));
  for (const Record& from : record.value("frames", Record::array())) {
    if (evidence.stack_size() == kMostRecordFrames) break;
    v1::Frame& frame = *evidence.add_stack();
    frame.set_file(WordOf(from, "file"));
    frame.set_line(from.value("line", 0U));
    frame.set_function(WordOf(from, "function"));
  }
}

void ReadNan(const Record& record, v1::Evidence& evidence) {
  // Without a layer, and with one.
  static const std::map<std::string_view, std::pair<const char*, const char*>> kWhere = {
      {"weights", {"in the weights", "in the weights of "}},
      {"input", {"in the model's input", "in the input of "}},
      {"forward", {"in the forward pass", "in the forward pass, at or just after "}},
      {"backward", {"in the backward pass", "in the backward pass, by the time it reached "}}};
  const std::string layer = WordOf(record, "layer");
  const auto& [bare, named] = kWhere.at(WordOf(record, "phase"));
  evidence.set_says(layer.empty() ? bare : named + layer);
  if (record.contains("operator"))
    *evidence.mutable_says() += fmt::format(" (first seen in {})", WordOf(record, "operator"));
  evidence.set_message(WordOf(record, "phase"));
}

void ReadSlowRank(const Record& record, v1::Evidence& evidence) {
  static const Phrases kIn = {
      {"loading", "loading data"},
      {"computing", "computing"},
      {kComputingOrWaiting, "computing, or waiting for a rank in its group,"}};
  evidence.set_message(WordOf(record, "phase"));
  evidence.set_says(fmt::format("spends {:.0f} ms a step {} where its peers spend {:.0f} ms",
                                record.value("ms", 0.0), PhraseFor(kIn, WordOf(record, "phase")),
                                record.value("peers_ms", 0.0)));
  if (record.value("whole_host", false))
    *evidence.mutable_says() += ", and the other ranks on its host are as slow";
}

std::string MebibytesInWords(double size) {
  return size < 1024 ? fmt::format("{:.{}f} MiB", size, size < 10 ? 1 : 0)
                     : fmt::format("{:.1f} GiB", size / 1024);
}

void ReadMemory(const Record& record, v1::Evidence& evidence) {
  struct Use {
    const char* key;
    const char* name;
    const char* advice;
  };
  static constexpr std::array<Use, 6> kUses = {{
      {"parameters", "parameters", "shard the model, or keep it in a smaller type"},
      {"gradients", "gradients", "shard the model, or keep it in a smaller type"},
      {"optimizer", "optimizer state", "shard the optimizer's state, or keep less of it"},
      {"activations", "activations and other tensors",
       "use a smaller batch or sequence, or checkpoint activations"},
      {"fragmentation", "fragmentation", "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"},
      {"outside", "other processes and libraries", "see with nvidia-smi what else is on that GPU"},
  }};
  const Record sizes = record.value("mib", Record::object());
  const auto size_of = [&](const Use& use) { return sizes.value(use.key, 0.0); };
  std::array uses = kUses;
  std::ranges::stable_sort(uses, std::greater(), size_of);
  std::vector<std::string> parts;
  for (const Use& use : uses) {
    if (size_of(use) >= 1) parts.push_back(MebibytesInWords(size_of(use)) + " of " + use.name);
  }
  const auto* blamed = std::ranges::find(kUses, WordOf(record, "blame"), &Use::key);
  std::string advice = blamed == kUses.end() ? "" : blamed->advice;
  if (WordOf(record, "blame") == "leak") {
    const double growth = sizes.value("growth", 0.0);
    advice = fmt::format(
        "memory grew {}from step to step, so look for tensors that the job keeps, such as a loss "
        "that it stores without .item()",
        growth > 0 ? "by " + MebibytesInWords(growth) + " " : "");
  }
  evidence.set_kind(v1::Cause::GPU_OUT_OF_MEMORY);
  evidence.set_advice(parts.empty()
                          ? advice
                          : fmt::format("the GPU held {}; {}", absl::StrJoin(parts, ", "), advice));
}

struct RecordKind {
  std::string_view name;
  // Null if it raises none.
  const char* concern;
  void (*read)(const Record&, v1::Evidence&);
};

constexpr std::array<RecordKind, 4> kRecordKinds = {{{"stall", kStalledConcern, ReadStall},
                                                     {"nan", kNanConcern, ReadNan},
                                                     {"slow", kSlowRankConcern, ReadSlowRank},
                                                     {"memory", nullptr, ReadMemory}}};

// Each process group is evidence of its own: how many collectives the rank has started in it.
void AddGroupCounts(const Record& record, const Classified& blank, std::vector<Classified>& found) {
  const Record groups = record.value("groups", Record::object());
  for (const auto& [name, started] : groups.items()) {
    if (found.size() > kMostRecordGroups) break;
    v1::Evidence& evidence = found.emplace_back(blank).evidence;
    evidence.mutable_collective()->set_group(ToField(name, limits::kPrefixBytes));
    evidence.mutable_collective()->set_enqueued(started.get<std::uint32_t>());
    evidence.set_signature("group " + evidence.collective().group());
  }
}

std::vector<Classified> ReadRecord(const Record& record, Classified blank) {
  const std::string name = WordOf(record, "kind");
  const auto* kind = std::ranges::find(kRecordKinds, name, &RecordKind::name);
  if (record.value("v", 0) != kRecordVersion || kind == kRecordKinds.end()) return {};
  if (record.contains("rank")) blank.rank = record.value("rank", 0U);
  if (record.contains("world")) blank.world_size = record.value("world", 0U);
  blank.evidence.clear_kind();
  blank.evidence.set_text("the probe's record: " + name);

  std::vector<Classified> found = {blank};
  v1::Evidence& evidence = found[0].evidence;
  evidence.set_signature(name);
  if (kind->concern != nullptr) evidence.set_concern(kind->concern);
  if (record.contains("step")) evidence.set_step(record.value("step", 0U));
  if (record.value("over", false)) {
    evidence.set_severity(v1::Evidence::IGNORED);
  } else {
    kind->read(record, evidence);
    AddGroupCounts(record, blank, found);
  }
  return found;
}

}  // namespace

std::vector<Classified> ReadProbeRecord(const Classified& line, bool keeps_context) {
  const std::string& text = line.evidence.text();
  const std::size_t start = text.find(R"({"v":)");
  if (start == kNowhere) return {};
  try {
    Record record = Record::parse(text.substr(start, text.rfind('}') + 1 - start));
    if (!keeps_context) {
      for (const char* key : {"layer", "operator", "mib"}) record.erase(key);
    }
    return ReadRecord(record, line);
  } catch (const Record::exception&) {
    return {};
  } catch (const std::out_of_range&) {
    return {};
  }
}

}  // namespace firstfault
