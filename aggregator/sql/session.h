#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "aggregator/sql/database.h"

namespace firstfault {

using SqlWork = std::function<void(Sql&)>;

// A connection that is made when it is needed, and again when it breaks. For one thread at a time.
class Session {
 public:
  explicit Session(Database database) : database_(std::move(database)) {}

  // A SqlError becomes Unavailable. If an old connection turns out to be broken, `work` runs once
  // more on a new one, so it must be safe to repeat.
  absl::Status Run(const SqlWork& work);

 private:
  Database database_;
  std::unique_ptr<Sql> sql_;
};

// Shares a few sessions among any number of threads, which wait for a free one.
class SessionPool {
 public:
  SessionPool(const Database& database, int size);

  absl::Status Run(const SqlWork& work);

 private:
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Session> idle_;
};

}  // namespace firstfault
