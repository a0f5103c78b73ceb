#include "aggregator/metrics.h"

#include <prometheus/text_serializer.h>

namespace firstfault {

prometheus::Counter& Metrics::Counter(const std::string& name, const std::string& help,
                                      const prometheus::Labels& labels) {
  return prometheus::BuildCounter()
      .Name("firstfault_" + name)
      .Help(help)
      .Register(registry_)
      .Add(labels);
}

prometheus::Gauge& Metrics::Gauge(const std::string& name, const std::string& help,
                                  const prometheus::Labels& labels) {
  return prometheus::BuildGauge()
      .Name("firstfault_" + name)
      .Help(help)
      .Register(registry_)
      .Add(labels);
}

prometheus::Histogram& Metrics::Seconds(const std::string& name, const std::string& help) {
  const prometheus::Histogram::BucketBoundaries buckets{0.001, 0.003, 0.01, 0.03, 0.1,
                                                        0.3,   1,     3,    10};
  return prometheus::BuildHistogram()
      .Name("firstfault_" + name)
      .Help(help)
      .Register(registry_)
      .Add({}, buckets);
}

std::string Metrics::Render() const {
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace firstfault
