// Any bytes must be refused as a flight recorder's dump, or give a report that names no other rank.

#include "agent/saved/flight_evidence.h"
#include "report/build.h"
#include "tests/fuzz/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace firstfault;
  using namespace firstfault::testing;
  // The input's halves are two ranks' dumps, so that they can wait for each other.
  const std::string_view bytes = AsText(data, size);
  FlightDumpReader reader;
  std::vector<FlightDump> dumps;
  for (const std::size_t rank : {0, 1}) {
    const auto dump = reader.Read("rank_" + std::to_string(rank), bytes.substr(rank * size / 2));
    if (dump.ok()) dumps.push_back(*dump);
  }
  const FlightEvidence evidence = EvidenceFromDumps(std::move(dumps), std::nullopt);
  const v1::JobReport report = BuildReport("j", evidence.observations, {}, {});
  for (const std::uint32_t rank : report.cause().ranks())
    Require(rank < 2, "a rank that is named has a dump");
  return 0;
}
