#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "decoder/decoder.h"

namespace firstfault {

// The bytes of one file, pipe or device, on their way through a decoder. It decides when results
// are due: news at once, growth once a second, steps every few seconds, and a last line that has no
// newline once it has stayed that way for a moment.
class Source {
 public:
  struct Changes {
    std::vector<v1::Observation> observations;
    // Of the text up to the first evidence.
    std::optional<std::uint64_t> fingerprint;
  };

  Source(std::string name, std::unique_ptr<Decoder> decoder)
      : decoder_(std::move(decoder)), name_(std::move(name)) {}
  virtual ~Source() = default;

  const std::string& name() const { return name_; }
  Decoder& decoder() { return *decoder_; }
  // With its context lines. A source that can read them again need not keep them.
  virtual Decoder& RecalledDecoder() { return *decoder_; }

  void Fed(absl::Time now) {
    last_fed_ = now;
    peeks_ = 0;
    bar_grew_ = true;
  }
  // Whether its log has an assert or a GPU fault. Steps are then news, since they may spare the
  // job.
  void SetAlarmed(bool alarmed) { alarmed_ = alarmed; }
  // When TakeDue will next have something.
  absl::Time Due() const;
  Changes TakeDue(absl::Time now);
  Changes TakeWholeLines() { return {decoder_->TakeChanges(), decoder_->ledger().fingerprint()}; }
  // Holds nothing back, for a reader that is about to stop.
  Changes TakeAll();

 protected:
  std::unique_ptr<Decoder> decoder_;

 private:
  absl::Time PeekDue() const;
  absl::Time WorkDue() const;
  void Peek(bool even_if_cut_short, Changes& changes);

  std::string name_;
  absl::Time last_fed_ = absl::InfinitePast();
  absl::Time last_taken_ = absl::InfinitePast();
  int peeks_ = 0;
  bool bar_grew_ = false;
  bool alarmed_ = false;
};

}  // namespace firstfault
