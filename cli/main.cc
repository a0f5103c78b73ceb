#include "base/command.h"
#include "cli/decode/decode_command.h"
#include "cli/query/query_commands.h"
#include "cli/rules/rules_command.h"
#include "cli/run/run_command.h"

int main(int argc, char** argv) {
  firstfault::Command program(
      "firstfault",
      "Says why a GPU job died, on which rank, with what value, and what to do next.");
  program.Example("firstfault decode slurm-4711.out", "Why did this job die?");
  program.Example("firstfault job 4711", "The same, from the cluster's aggregator");
  firstfault::AddDecodeCommand(program);
  firstfault::AddRunCommand(program);
  firstfault::AddRulesCommand(program);
  firstfault::AddQueryCommands(program);
  return program.Run(argc, argv);
}
