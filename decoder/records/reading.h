#pragma once

#include "decoder/fold/assert_folder.h"
#include "decoder/fold/evidence_folder.h"
#include "decoder/fold/work_folder.h"
#include "decoder/records/open_blocks.h"

namespace firstfault {

// What the readers of one file's lines share.
struct Reading {
  Reading(const Grammar& grammar_in, const Cursor& cursor, const History& history_in)
      : grammar(grammar_in),
        history(history_in),
        ledger(grammar, cursor, history),
        blocks(*state.mutable_blocks(), cursor) {}

  const Grammar& grammar;
  const History& history;
  Ledger ledger;
  Sections sections{ledger};
  AssertFolder asserts{ledger, sections};
  EvidenceFolder evidence{ledger, sections};
  WorkFolder work{ledger, sections};
  v1::InterpreterState state;
  OpenBlocks blocks;
};

}  // namespace firstfault
