#include "rpc/transport.h"

#include <grpc/support/log.h>
#include <spdlog/spdlog.h>

namespace firstfault {

void CaptureGrpcLog() {
  // gRPC's threads may log while the process exits, so this reference is never released.
  static const auto* const logger = new std::shared_ptr(spdlog::default_logger());
  gpr_set_log_function(
      [](gpr_log_func_args* line) { (*logger)->debug("grpc: {}", line->message); });
}

}  // namespace firstfault
