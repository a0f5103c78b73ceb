#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/labels.h>
#include <prometheus/registry.h>

#include <string>

namespace firstfault {

// Each part registers its own metrics, whose names get the prefix "firstfault_". The references
// live as long as this does. docs/aggregator.md lists them all.
class Metrics {
 public:
  prometheus::Counter& Counter(const std::string& name, const std::string& help,
                               const prometheus::Labels& labels = {});
  prometheus::Gauge& Gauge(const std::string& name, const std::string& help,
                           const prometheus::Labels& labels = {});
  prometheus::Histogram& Seconds(const std::string& name, const std::string& help);

  // Prometheus's text format.
  std::string Render() const;

 private:
  prometheus::Registry registry_;
};

}  // namespace firstfault
