#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/follow/follower.h"
#include "agent/naming/naming.h"
#include "agent/read/log.h"

namespace firstfault {

// A file across its rotations, or a stdout and stderr pair. It gives their observations their keys.
//
// A key must come out the same for every agent that shares the log, and again if an agent loses its
// state. So it is made from the path, the files' birth and the text up to the first evidence. A
// count is added only when all of those repeat. Work comes before any evidence, so its key has the
// log's first line instead, and the report joins the two.
class FollowedLog : public Log, private Follower::Listener {
 public:
  // `context` must outlive it. `saved` may hold only the name.
  FollowedLog(FollowContext& context, std::string host, const v1::LogState& saved, absl::Time now);
  v1::LogState Save() const;

  // Another job or restart count begins a generation. Any other change waits for the next one.
  void SetName(const LogName& name);
  Follower& Follow(const std::string& path, absl::Time now);
  // Only this user's files are opened.
  void RequireOwner(std::optional<uid_t> owner);
  std::optional<uid_t> owner() const { return owner_; }

  // Reads one turn's worth. Returns when it needs its next turn, if nothing is written.
  absl::Time Poll(absl::Time now);
  // Hands out all that is being held back.
  void FlushAll();
  // Reads the rest, or reports a gap if it is too much, and closes the files.
  void LetGo(absl::Time now);

  const std::vector<std::unique_ptr<Follower>>& followers() const { return followers_; }
  const std::string& name() const { return state_.name(); }
  const v1::LogIdentity& identity() const override { return state_.named(); }
  const std::string& job() const { return identity().stream().job_id(); }
  bool had_evidence() const { return !state_.generations().empty(); }
  // Its last turn met something that it could not read.
  bool hindered() const { return hindered_; }
  absl::Time last_growth() const { return last_growth_; }
  // By its files' own times. The epoch if none has been read.
  absl::Time last_write() const;
  // Since the last call: something was read; a key was fixed or a generation began.
  bool TakeAdvanced() { return std::exchange(advanced_, false); }
  bool TakeRekeyed() { return std::exchange(rekeyed_, false); }

 private:
  void Flush(FileCursor& cursor) override;
  void Rewritten(Follower& follower) override;
  void Gap(const std::string& path, const std::string& reason) override {
    AddGap(path, reason);
    hindered_ = true;
  }

  Key KeyOf(Source& source, std::optional<std::uint64_t> fingerprint) override;
  Key KeyOfWork(Source& source) override;
  bool IsStderr(const Source& source) const override;
  void Locate(const std::string& known, v1::LogIdentity& identity) const;
  // `uses` counts the names that earlier generations had.
  v1::LogIdentity NameGeneration(FileCursor& cursor, std::string_view prefix,
                                 std::optional<std::uint64_t> fingerprint,
                                 google::protobuf::Map<std::string, std::uint32_t>& uses) const;
  void BeginGeneration();

  FollowContext& context_;
  // All but the files.
  v1::LogState state_;
  // stdout comes first.
  std::vector<std::unique_ptr<Follower>> followers_;
  std::optional<uid_t> owner_;
  absl::Time last_growth_;
  bool hindered_ = false;
  bool advanced_ = false;
  bool rekeyed_ = false;
};

}  // namespace firstfault
