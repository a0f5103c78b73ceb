#pragma once

#include <string>
#include <vector>

#include "firstfault/v1/report.pb.h"

namespace firstfault {

using Row = std::vector<std::string>;

// The first row is the heading. No cell is cut, since a job's id is what the next command needs.
std::string Table(std::vector<Row> rows, const char* if_empty = "");

std::string StepCell(const v1::Progress& progress);
std::string ConcernsCell(const google::protobuf::RepeatedPtrField<v1::Concern>& concerns);

}  // namespace firstfault
