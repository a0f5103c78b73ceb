// Whatever an agent sends must, once repaired, give a report that is safe to print and is JSON.

#include <google/protobuf/stubs/logging.h>

#include "aggregator/ingest/repair.h"
#include "base/json.h"
#include "report/build.h"
#include "report/render/text.h"
#include "tests/fuzz/fuzzing.h"
#include "tests/support/decoding.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace firstfault;
  using namespace firstfault::testing;
  // It logs each string that is not UTF-8.
  static const google::protobuf::LogSilencer silencer;
  v1::IngestRequest request;
  if (int left_out = 0; !ParseLeniently(std::string(AsText(data, size)), request, left_out))
    return 0;
  Repair(DefaultGrammar()->secrets, request);
  const std::vector<v1::Observation> observations =
      Merged({request.observations().begin(), request.observations().end()});
  const v1::JobReport report = BuildReport("job", observations, {}, {});
  RequirePrintable(RenderText(report));
  const std::string json = ToJsonLine(report);
  Require(json.starts_with("{\"job_id\""), "the report is JSON");
  RequirePrintable(json);
  return 0;
}
