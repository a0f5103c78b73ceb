#pragma once

#include "decoder/fold/sections.h"
#include "decoder/formats/classified.h"
#include "decoder/formats/traceback.h"

namespace firstfault {

// Keeps each process's evidence: each thing once, and never more than a bounded amount.
class EvidenceFolder {
 public:
  EvidenceFolder(Ledger& ledger, Sections& sections) : ledger_(ledger), sections_(sections) {}

  // `chain` says how an exception follows from the process's last one.
  void Add(Origin origin, Classified&& line,
           v1::OpenBlock::Chain chain = v1::OpenBlock::CHAIN_UNSPECIFIED);
  // A launcher's copy of a worker's error.
  void AddQuoted(const Origin& origin, Classified&& line);
  // Says where the process's latest evidence arose.
  void AddFrame(const Origin& origin, const FrameText& frame);
  // Adds to the message of the exception on line `first_line`. Returns whether more may follow.
  bool AddToMessage(const Origin& origin, std::uint32_t first_line, std::string_view text);

 private:
  void Link(const Origin& origin, v1::OpenBlock::Chain chain, v1::Evidence& outer);
  void Keep(const Origin& origin, Classified&& line);
  // Returns whether `kept` stands for the line too.
  bool Absorb(const Origin& origin, const Classified& line, Ledger::Part& part, v1::Evidence& kept);
  void NoteGravity(const Classified& line, Ledger::Part& part);
  void Place(const Origin& origin, Classified& line) const;
  void AddLastLines(const Origin& origin, v1::Evidence& exit) const;

  Ledger& ledger_;
  Sections& sections_;
};

}  // namespace firstfault
