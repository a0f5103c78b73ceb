#include "rules/pattern_index.h"

#include <hs/hs.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "rules/literals.h"

namespace firstfault {
namespace {

using Found = absl::FunctionRef<bool(std::uint32_t, std::size_t)>;

std::string DigestOf(std::span<const PatternIndex::Entry> entries) {
  std::string all;
  for (const auto& [pattern, id] : entries) absl::StrAppend(&all, id, " ", pattern, "\n");
  return Digest(all);
}

absl::StatusOr<hs_database*> CompileLiterals(std::span<const PatternIndex::Entry> entries) {
  std::set<std::pair<std::string, std::uint32_t>> literals;
  for (const auto& [pattern, id] : entries) {
    const std::vector<std::string> required = RequiredLiterals(pattern);
    if (required.empty()) literals.emplace("\n", id);
    for (const std::string& literal : required) literals.emplace(literal, id);
  }
  std::vector<const char*> texts;
  std::vector<std::size_t> sizes;
  std::vector<unsigned> ids;
  for (const auto& [text, id] : literals) {
    texts.push_back(text.data());
    sizes.push_back(text.size());
    ids.push_back(id);
  }
  const std::vector<unsigned> flags(texts.size(), HS_FLAG_CASELESS);
  // The database must run on any processor, and not only on the one that built the program.
  const hs_platform_info_t any_processor{};
  hs_database* database = nullptr;
  hs_compile_error_t* error = nullptr;
  if (hs_compile_lit_multi(texts.data(), flags.data(), ids.data(), sizes.data(), texts.size(),
                           HS_MODE_BLOCK, &any_processor, &database, &error) == HS_SUCCESS) {
    return database;
  }
  const std::string message = error->message;
  hs_free_compile_error(error);
  return absl::InvalidArgumentError("the rules cannot be indexed: " + message);
}

hs_scratch_t* ScratchFor(const hs_database* database, std::uint64_t number) {
  thread_local std::unique_ptr<hs_scratch_t, decltype(&hs_free_scratch)> scratch(nullptr,
                                                                                 hs_free_scratch);
  thread_local std::vector<std::uint64_t> sized_for;
  if (std::ranges::find(sized_for, number) == sized_for.end()) {
    hs_scratch_t* grown = scratch.release();
    if (hs_alloc_scratch(database, &grown) != HS_SUCCESS) throw std::bad_alloc();
    scratch.reset(grown);
    sized_for.push_back(number);
  }
  return scratch.get();
}

}  // namespace

absl::StatusOr<PatternIndex> PatternIndex::Create(std::span<const Entry> entries,
                                                  std::span<const std::string_view> compiled) {
  static std::atomic<std::uint64_t> created = 0;
  if (hs_valid_platform() != HS_SUCCESS)
    return absl::FailedPreconditionError("this processor lacks SSE 4.2, which the search needs");
  PatternIndex index;
  index.digest_ = DigestOf(entries);
  index.number_ = ++created;
  hs_database* database = nullptr;
  for (std::string_view bytes : compiled) {
    if (!bytes.starts_with(index.digest_)) continue;
    bytes.remove_prefix(index.digest_.size());
    index.precompiled_ =
        hs_deserialize_database(bytes.data(), bytes.size(), &database) == HS_SUCCESS;
  }
  if (!index.precompiled_) {
    const absl::StatusOr<hs_database*> made = CompileLiterals(entries);
    if (!made.ok()) return made.status();
    database = *made;
  }
  index.database_.reset(database, hs_free_database);
  index.in_every_line_ = index.CandidatesIn("\n");
  return index;
}

std::string PatternIndex::Serialize() const {
  char* bytes = nullptr;
  std::size_t size = 0;
  if (hs_serialize_database(database_.get(), &bytes, &size) != HS_SUCCESS) throw std::bad_alloc();
  const std::unique_ptr<char, decltype(&std::free)> owner(bytes, std::free);
  return digest_ + std::string(bytes, size);
}

void PatternIndex::Scan(std::string_view text, Found found) const {
  if (text.empty()) return;
  const auto on_match = [](unsigned id, unsigned long long /*start*/, unsigned long long end,
                           unsigned /*flags*/, void* context) {
    return (*static_cast<Found*>(context))(id, end) ? 0 : 1;
  };
  hs_scan(database_.get(), text.data(), text.size(), 0, ScratchFor(database_.get(), number_),
          on_match, &found);
}

PatternIndex::Ids PatternIndex::CandidatesIn(std::string_view line) const {
  Ids ids = in_every_line_;
  Scan(line, [&](std::uint32_t id, std::size_t /*end*/) {
    Add(id, ids);
    return true;
  });
  return ids;
}

}  // namespace firstfault
