#pragma once

#include <span>

#include "decoder/fold/sections.h"
#include "decoder/formats/dialects.h"

namespace firstfault {

// Folds the assert lines of many threads into one finding for each site.
class AssertFolder {
 public:
  // Lines from within one minute that differ from an earlier one only in thread and time.
  struct Repeats {
    std::size_t lines;
    std::span<const Coordinates> threads;
    Ledger::When first;
    Ledger::When last;
  };

  AssertFolder(Ledger& ledger, Sections& sections) : ledger_(ledger), sections_(sections) {}

  // Returns null if the site is past a limit. The site is valid while the ledger's epoch lasts.
  Ledger::Site* Add(const Origin& origin, AssertRecord record);
  // `site` is what Add gave for the earlier line. False if they came so late that they need Add.
  bool Repeat(Ledger::Site& site, const Repeats& repeats);
  void AddLaunch(const Origin& origin, const v1::Finding& site);

  // Marks a failure only if it is `fatal`, and may be the only sign of one.
  void AddTorn(const Origin& origin, std::string_view text, bool fatal);
  // Takes back `lines` calls of AddTorn, whose lines turned out to be one whole record.
  void RetractTorn(const Origin& origin, std::uint32_t lines);

 private:
  Ledger::Site* AddSite(const Origin& origin, Ledger::Part& part, AssertRecord& record);
  void Count(Ledger::Site& site, std::size_t lines, std::span<const Coordinates> threads);

  Ledger& ledger_;
  Sections& sections_;
};

}  // namespace firstfault
