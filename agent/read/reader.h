#pragma once

#include "agent/naming/naming.h"
#include "base/command.h"
#include "decoder/formats/grammar.h"

namespace firstfault {

// The flags that the agent, `firstfault decode` and `firstfault run` share.
struct LogFlags {
  NamingOptions naming;
  GrammarOptions grammar;
  std::vector<std::string> rule_files;
};

void AddLogFlags(Command& command, LogFlags* flags);
// One of those, for a command that takes no other.
void AddRulesFlag(Command& command, LogFlags* flags);

// How one process reads all its logs.
struct Reader {
  // `host` is empty for logs that were written somewhere else. A second reader takes the first
  // one's `grammar`, so that the rules are read once.
  static absl::StatusOr<Reader> Create(const LogFlags& flags, const std::string& host,
                                       std::shared_ptr<const Grammar> grammar = nullptr);

  std::shared_ptr<const Grammar> grammar;
  Naming naming;
  std::string host;
};

}  // namespace firstfault
