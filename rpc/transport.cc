#include "rpc/transport.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <spdlog/spdlog.h>

#include "absl/synchronization/mutex.h"

namespace firstfault {

void PrepareGrpc() {
  // Debian builds Abseil with this on, and it makes every lock slower as connections add up.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  // gRPC's threads may log while the process exits, so this reference is never released.
  static const auto* const logger = new std::shared_ptr(spdlog::default_logger());
  gpr_set_log_function(
      [](gpr_log_func_args* line) { (*logger)->debug("grpc: {}", line->message); });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel level, const char*, int, const std::string& message) {
        (*logger)->log(level == google::protobuf::LOGLEVEL_FATAL ? spdlog::level::critical
                                                                 : spdlog::level::debug,
                       "protobuf: {}", message);
      });
}

}  // namespace firstfault
