#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "report/attempts/work_index.h"

// Decides which errors a job got past, by the work that followed them.
namespace firstfault {

// By the work of its own file and section alone.
bool IsOutlivedInFile(const v1::Observation& part, const v1::Evidence& evidence,
                      const WorkIndex& index);

struct Survival {
  // Copies of the parts that have evidence which was survived, in which that has a sequel.
  std::deque<v1::Observation> marked;
  // The parts whose asserts and GPU faults the job's steps went on after.
  absl::flat_hash_set<const v1::Observation*> past_gpu_failures;
};

// Takes all of one attempt's parts, and points at the marked copies instead where there are any.
void MarkSurvived(std::vector<const v1::Observation*>& parts, const WorkIndex& index,
                  Survival& survival);

}  // namespace firstfault
