#pragma once

#include "aggregator/sql/connection.h"

namespace firstfault {

// The part of the migration to schema 3 that SQL cannot do: it converts what releases 0.1 and 0.2
// stored, and masks its secrets. Call it once the tables have their new columns.
void UpgradeOldRows(Sql& sql);

}  // namespace firstfault
