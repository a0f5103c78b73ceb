#pragma once

#include "aggregator/store/alerting/alerts.h"
#include "aggregator/store/verdicts.h"

namespace firstfault {

// Call it in the transaction that stores a verdict. It settles a healthy job that has never
// alerted, which so needs no transaction of its own. Otherwise AlertOnVerdict is due, if it returns
// true.
bool MayCallForAlerts(Sql& sql, const Verdict& verdict, absl::Time now);

// Raises, revises and resolves a job's alerts to agree with a verdict that was just stored. Call it
// outside any transaction: it opens its own, and only to write. Returns the alerts and notices
// that it recorded.
std::vector<StoredAlert> AlertOnVerdict(Sql& sql, const Verdict& verdict, const AlertRules& wanted,
                                        absl::Time now);

}  // namespace firstfault
