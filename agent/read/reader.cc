#include "agent/read/reader.h"

#include "base/process.h"
#include "base/text.h"
#include "model/limits.h"

namespace firstfault {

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

  GrammarOptions& grammar = flags->grammar;
  grammar.line_prefixes = {Environment("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE")};
  command.Flag("dialect", &grammar.dialects,
               "another form of assert line, as an RE2 pattern with named groups");
  command.Flag("line-prefix", &grammar.line_prefixes,
               "torchrun's prefix template, such as '[${role_name}|${rank}]:'");
  command.Flag("no-context", &grammar.no_context,
               "capture no earlier lines, traceback frames, losses or checkpoints' paths");
}

absl::StatusOr<Reader> Reader::Create(const LogFlags& flags, const std::string& host) {
  const auto grammar = Grammar::Create(flags.grammar);
  if (!grammar.ok()) return grammar.status();
  // The job that this shell is in says nothing about logs from somewhere else.
  absl::StatusOr<Naming> naming =
      Naming::Create(flags.naming, host.empty() ? ScheduledJob() : JobFromEnvironment());
  if (!naming.ok()) return naming.status();
  return Reader{*grammar, *std::move(naming), ToField(host, limits::kPrefixBytes)};
}

}  // namespace firstfault
