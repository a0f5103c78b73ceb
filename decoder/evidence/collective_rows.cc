// Collectives, and the network and the store that they need.

#include "decoder/evidence/row.h"
#include "model/evidence.h"

namespace firstfault {

std::span<const EvidenceRow> CollectiveRows() {
  using v1::Cause;
  using v1::Evidence;
  using enum EvidenceRow::Trait;
  // clang-format off
  static constexpr EvidenceRow kRows[] = {
    {"collective-timeout", Evidence::VICTIM, Cause::HANG, {"collective operation time"},
     R"((?:\(default_pg\) Rank (?P<rank>\d+).*)?(?:\[Rank (?P<member>\d+)\] Watchdog )?caught collective operation timeout)"
     R"((?:: WorkNCCL\((?:SeqNum=(?P<number>\d+), )?OpType=(?P<operation>\w+)(?:, NumelIn=(?P<elements>\d+))?)?)",
     "timed out in a collective", "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=1",
     {.error = v1::COLLECTIVE_TIMEOUT}},
    {kDumpSignalRow, Evidence::VICTIM, Cause::HANG, {"dump signal due to", "dump signal from", "global timeout from"},
     R"((?:\(default_pg\) Rank (?P<rank>\d+).*)?(?:dump signal (?:due to a collective timeout|from (?:this local|rank))|global timeout from another rank))"
     R"((?:.*?Last enqueued NCCL work: (?P<enqueued>-?\d+), last completed NCCL work: (?P<completed>-?\d+))?)",
     "was told of a collective timeout",
     "Received a dump signal due to a collective timeout from  rank 3 and we will try. Last enqueued NCCL work: 3, last completed NCCL work: 3.",
     {.error = v1::COLLECTIVE_TIMEOUT}},
    {"dump-notice", Evidence::VICTIM, Cause::HANG, {"dump signal from"}, R"((?:\(default_pg\) Rank (?P<rank>\d+).*)?dump signal from another rank)",
     "was told of a collective timeout", "Observed flight recorder dump signal from another rank via TCPStore.", {.error = v1::COLLECTIVE_TIMEOUT}},
    {"collective-status", Evidence::DETAIL, Cause::HANG, {"last enqueued work", "last enqueued NCCL"},
     R"(\[PG (?:ID \d+ PG )?(?:GUID )?(?P<group>\w+)[^\]]* Rank (?P<member>\d+)\].*last enqueued (?:NCCL )?work: (?P<enqueued>-?\d+), )"
     R"(last completed (?:NCCL )?work: (?P<completed>-?\d+))",
     "", "[PG ID 2 PG GUID 4(TP) Rank 0]  failure detected by watchdog at work sequence id: 9 PG status: last enqueued work: 9, last completed work: 8"},
    {"desync-report", Evidence::DETAIL, Cause::HANG, {"but didn't join collective"},
     R"(\[(?P<absent>\d[\d, ]*)\] finished collective #\d+, but didn't join collective)",
     "", "\t     [2] finished collective #3, but didn't join collective #4 (count from 1)"},
    {"barrier-timeout", Evidence::VICTIM, Cause::HANG, {"monitoredBarrier"}, R"((?:Ranks? (?P<absent>\d[\d, ]*) )?failed to pass monitoredBarrier)",
     "timed out in a barrier", "RuntimeError: [Rank 0]: Ranks 1, 3 failed to pass monitoredBarrier in 2000 ms",
     {.severity = Evidence::LOGGED, .error = v1::COLLECTIVE_TIMEOUT}},
    {"gloo-timeout", Evidence::VICTIM, Cause::HANG, {"Timed out waiting"}, R"(Timed out waiting \d+ms for \w+ operation)",
     "timed out in a collective", "RuntimeError: [unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation to complete",
     {.severity = Evidence::LOGGED, .error = v1::COLLECTIVE_TIMEOUT}},
    {"collective-mismatch", Evidence::FAILURE, Cause::HANG, {"mismatch between collectives"}, R"(Detected mismatch between collectives on ranks)",
     "the ranks called different collectives", "RuntimeError: Detected mismatch between collectives on ranks. Rank 1 is running",
     {.traits = kQuiet | kImpersonal, .action = Cause::FIX, .advice = "find the branch that not every rank takes"}},
    {"watchdog-stuck", Evidence::VICTIM, Cause::HANG, {"watchdog got stuck", "Heartbeat monitor timed out"},
     R"((?:\(default_pg\) Rank (?P<rank>\d+).*)?(?:watchdog got stuck for|Heartbeat monitor timed out))",
     "hung, and so did NCCL's watchdog", "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress"},
    {"server-stuck", Evidence::VICTIM, Cause::HANG, {"atchdog timeout (", "TimeoutError: RPC", "iteration timed out", "Termination timeout for"},
     R"([Ww]atchdog timeout \(self\.|TimeoutError: RPC call to \w+ timed out|Engine iteration timed out|Termination timeout for `[^`]*` of)",
     "made no progress until a watchdog fired", "Watchdog timeout (self.watchdog_timeout=300)"},

    {"fabric-retries", Evidence::VICTIM, Cause::NETWORK, {"completion from peer", "IBV_WC_RETRY_EXC", "retry count exceeded"},
     R"(NET/IB ?: Got completion from peer (?P<peer>[\w.:-]+).* (?:error |status=)(?:12\b|IBV_WC_RETRY_EXC)|IBV_WC_RETRY_EXC_ERR|[Tt]ransport retry count exceeded)",
     "got no answer over InfiniBand{ from $peer}", "NCCL WARN NET/IB: Got completion from peer 192.0.2.13<40554> with status=IBV_WC_RETRY_EXC_ERR(12)",
     {.severity = Evidence::LOGGED, .error = v1::PEER_LOST, .advice = "either end or a switch may be at fault: check both hosts' links"}},
    // A healthy job prints these as it ends, and as it tries a connection again.
    {"connection-notice", Evidence::ROLE_UNSPECIFIED, Cause::KIND_UNSPECIFIED, {"Connection closed by", "Connection reset by"},
     R"((?:NCCL INFO |^\[I(?:\d{3,4})? ).*Connection (?:closed|reset) by)", "", "n1:41:49 [0] NCCL INFO [Service thread] Connection closed by localRank 0"},
    {"peer-lost", Evidence::VICTIM, Cause::NETWORK, {"Connection closed by", "Connection reset by", "remote process exit", "ailed to recv, got", "ncclRemoteError"},
     R"(Connection closed by peer \[|(?:gloo|Gloo|NCCL|c10d|Dist\w+Error).*(?:Connection (?:closed|reset) by|)"
     R"(remote process exit|[Ff]ailed to recv, got 0 bytes)|ncclRemoteError: )",
     "lost a peer", "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [127.0.0.1]:28570",
     {.severity = Evidence::LOGGED, .error = v1::PEER_LOST}},
    {"port-taken", Evidence::FAILURE, Cause::NETWORK, {"ddress already in use"}, R"((?:Error|ERROR)\b.*(?i:address already in use))",
     "could not listen: the port is in use", "torch.distributed.DistNetworkError: The server socket has failed to listen. name: EADDRINUSE, message: address already in use",
     {.severity = Evidence::LOGGED, .advice = "another process holds that port: end it, or choose another port"}},
    {"no-network", Evidence::FAILURE, Cause::NETWORK, {"NCCL WARN", "not found", "interface found", "NET plugin"},
     R"((?:^|NCCL WARN )(?P<why>Error: network .* not found|Bootstrap ?: no socket interface found|Failed to initialize any NET plugin))",
     "found no network for NCCL: {$why}", "Bootstrap : no socket interface found",
     {.traits = kQuiet, .severity = Evidence::LOGGED, .advice = "check NCCL_SOCKET_IFNAME, NCCL_NET and the network plugin on that host"}},
    {"rendezvous", Evidence::VICTIM, Cause::NETWORK, {"DistNetworkError", "DistStoreError", "Rendezvous", "socket", "Socket Timeout", "store", "Gloo connect", "coordinat"},
     R"(^(?:[\w.]+\.)?(?:Dist(?:Network|Store)Error|Rendezvous(?:Connection|Timeout|Closed)Error)\b|)"
     R"(Error: .*(?:client socket has (?:timed out|failed)|Socket Timeout|store based barrier|key-value store|Gloo connectFullMesh failed|coordination service))",
     "could not reach its peers: {$text}", "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined.",
     {.traits = kQuiet, .severity = Evidence::LOGGED, .advice = "check that every node started, and that all can reach the master's address and port"}},
    {"nccl-system", Evidence::VICTIM, Cause::NETWORK, {"unhandled system error", "internal error", "ncclSystemError", "ncclInternalError"},
     R"(NCCL [Ee]rror.*(?P<what>unhandled system error|internal error)|^(?P<what>nccl(?:System|Internal)Error): )",
     "got an error from NCCL: {$what}", "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:268, unhandled system error, NCCL version 2.21.5",
     {.traits = kQuiet, .severity = Evidence::LOGGED, .advice = "rerun with NCCL_DEBUG=WARN to see the call that failed"}},
    {"nccl-error", Evidence::FAILURE, Cause::EXCEPTION, {"NCCL error", "NCCL Error"}, R"(Error: .*NCCL [Ee]rror.*(?P<what>unhandled cuda error|invalid usage|invalid argument))",
     "got an error from NCCL: {$what}", "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:94, invalid usage (run with NCCL_DEBUG=WARN for details)",
     {.traits = kQuiet, .severity = Evidence::LOGGED,
      .explained_by = {Cause::DEVICE_ASSERT, Cause::GPU_FAULT, Cause::GPU_HARDWARE, Cause::GPU_OUT_OF_MEMORY, Cause::NETWORK},
      .advice = "rerun with NCCL_DEBUG=WARN to see the call that failed"}},
    {kLastErrorRow, Evidence::DETAIL, Cause::NETWORK, {"Last error:"}, R"(^Last error:$)", "({$text})", "Last error:"},
    {"fabric-error", Evidence::VICTIM, Cause::NETWORK, {"UCX  ERROR", "NET/OFI Request", "completion from peer", "RTE has lost communication"},
     R"((?P<what>UCX  ERROR .*(?:[Tt]ime(?:d )?out|unreachable|reset by|[Ee]rror during|failed).*|NET/OFI Request .* completed with error.*|)"
     R"(NET/IB ?: Got completion from peer.*|[OP]RTE has lost communication.*))",
     "saw the network fail: {$what}", "ucp_worker.c:1783 UCX  ERROR   ep 0x7f: error 'Endpoint timeout' on tcp/eth0", {.severity = Evidence::LOGGED}},
    {"communicator", Evidence::ROLE_UNSPECIFIED, Cause::KIND_UNSPECIFIED, {" - Init COMPLETE"}, R"( rank \d+ nranks (?P<world_size>\d+) )",
     "", "NCCL INFO comm 0x55 rank 0 nranks 8 cudaDev 0 busId 1a000 - Init COMPLETE"},
  };
  // clang-format on
  return kRows;
}

}  // namespace firstfault
