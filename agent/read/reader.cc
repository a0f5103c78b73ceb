#include "agent/read/reader.h"

#include <array>
#include <cstring>
#include <fstream>

#include "base/process.h"
#include "base/text.h"
#include "model/limits.h"

namespace firstfault {
namespace {

absl::StatusOr<std::string> ReadRulesText(const std::string& path) {
  constexpr std::size_t kLargest = 1 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 4096> piece{}; file && text.size() <= kLargest;) {
    file.read(piece.data(), piece.size());
    text.append(piece.data(), file.gcount());
  }
  if (text.size() > kLargest)
    return absl::InvalidArgumentError(path + ": a file of rules may have up to 1 MiB");
  if (file.eof()) return text;
  return absl::InvalidArgumentError("cannot read the rules in " + path + ": " +
                                    std::strerror(errno));
}

absl::StatusOr<std::shared_ptr<const Grammar>> GrammarFrom(const LogFlags& flags) {
  GrammarOptions options = flags.grammar;
  for (const std::string& path : flags.rule_files) {
    absl::StatusOr<std::string> text = ReadRulesText(path);
    if (!text.ok()) return text.status();
    options.site_rules.push_back({path, *std::move(text)});
  }
  return Grammar::Create(options);
}

}  // namespace

void AddRulesFlag(Command& command, LogFlags* flags) {
  command.Flag("rules", &flags->rule_files,
               "a TOML file of your own rules, which are tried before the built-in ones");
}

void AddLogFlags(Command& command, LogFlags* flags) {
  NamingOptions& naming = flags->naming;
  command.Flag("job", &naming.job, "the job's id, if the path or the scheduler should not give it");
  command.Flag("run", &naming.run, "tells tries of the job apart: a restart count, or any name");
  command.Flag("rank", &naming.rank, "the global rank of the one process that writes the logs");
  command.Flag("local-rank", &naming.local_rank, "its local rank");
  command.Flag("world-size", &naming.world_size,
               "the number of ranks, so that silent ones can be listed");
  command.Flag("path-pattern", &naming.path_patterns,
               "reads fields from paths: /logs/{job}/rank{rank}.log");
  command.Flag("label", &naming.labels, "NAME=VALUE, for routing alerts");

  AddRulesFlag(command, flags);
  GrammarOptions& grammar = flags->grammar;
  grammar.line_prefixes = {Environment("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE")};
  command.Flag("dialect", &grammar.dialects,
               "another form of assert line, as an RE2 pattern with named groups");
  command.Flag("line-prefix", &grammar.line_prefixes,
               "torchrun's prefix template, such as '[${role_name}|${rank}]:'");
  command.Flag("no-context", &grammar.no_context,
               "capture no earlier lines, traceback frames, losses or checkpoints' paths");
}

absl::StatusOr<Reader> Reader::Create(const LogFlags& flags, const std::string& host,
                                      std::shared_ptr<const Grammar> grammar) {
  if (grammar == nullptr) {
    const auto made = GrammarFrom(flags);
    if (!made.ok()) return made.status();
    grammar = *made;
  }
  // The job that this shell is in says nothing about logs from somewhere else.
  absl::StatusOr<Naming> naming =
      Naming::Create(flags.naming, host.empty() ? ScheduledJob() : JobFromEnvironment());
  if (!naming.ok()) return naming.status();
  return Reader{std::move(grammar), *std::move(naming), ToField(host, limits::kPrefixBytes)};
}

}  // namespace firstfault
