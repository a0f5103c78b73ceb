#include "aggregator/options.h"
#include "aggregator/serve.h"
#include "aggregator/test_alert.h"
#include "base/command.h"

// jemalloc reads this. With small pages, page faults take a third of a large report's time. Each
// arena holds huge pages of its own, so there are few.
extern "C" const char* const malloc_conf = "thp:always,narenas:4";

int main(int argc, char** argv) {
  using namespace firstfault;
  AggregatorOptions options;
  Command program("firstfault-aggregator",
                  "Stores what agents find, alerts people and answers queries.");
  AddAggregatorFlags(program, &options);
  program.Example("firstfault-aggregator --db firstfault.db", "Try it out on this machine");
  program.Example("firstfault-aggregator --alertmanager http://alertmanager:9093 --test-alert",
                  "Would an alert reach the pager?");
  program.Action([&] { return options.test_alert ? SendTestAlerts(options) : Serve(options); });
  return program.Run(argc, argv);
}
