#include "aggregator/sql/session.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace firstfault {

absl::Status Session::Run(const SqlWork& work) {
  while (true) {
    const bool fresh = sql_ == nullptr;
    try {
      if (fresh) sql_ = database_.connect();
      work(*sql_);
      return absl::OkStatus();
    } catch (const SqlError& error) {
      if (sql_ != nullptr && sql_->broken()) sql_.reset();
      if (fresh || sql_ != nullptr) {
        return absl::UnavailableError(
            absl::StrCat("cannot use the database ", database_.name, ": ", error.what()));
      }
    }
  }
}

SessionPool::SessionPool(const Database& database, int size) {
  for (int i = 0; i < size; ++i) idle_.emplace_back(database);
}

absl::Status SessionPool::Run(const SqlWork& work) {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [&] { return !idle_.empty(); });
  Session session = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  const absl::Cleanup give_back = [&] {
    lock.lock();
    idle_.push_back(std::move(session));
    returned_.notify_one();
  };
  return session.Run(work);
}

}  // namespace firstfault
