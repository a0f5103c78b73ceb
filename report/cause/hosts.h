#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "firstfault/v1/report.pb.h"
#include "report/cause/culprits.h"

namespace firstfault {

// "node02" and "node03" from Slurm's "node[02-03]". Empty if the list is damaged or very long.
std::vector<std::string> HostsInList(std::string_view list);

// The host on which srun saw a task end as `exit` says, if it saw that on no other. Else empty.
std::string_view OnlyHostOf(const Clue& exit);

// An error that a bad host can cause is that host's only if the job's other hosts were spared.
// Corrects the cause's action, its hosts and its `because`.
void CompareHosts(const Choice& choice, const Culprits& culprits, const Clues& clues,
                  v1::Cause& cause);

}  // namespace firstfault
