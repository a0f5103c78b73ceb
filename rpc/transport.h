#pragma once

// What both ends of a connection must agree on.
namespace firstfault {

// After decompression.
inline constexpr int kMaxMessageBytes = 16 << 20;

// A peer that has been quiet this long is pinged, and dropped unless it answers in time. Agents'
// heartbeats come more often, so a healthy stream needs no pings.
inline constexpr int kKeepaliveMs = 15'000;
inline constexpr int kKeepaliveTimeoutMs = 15'000;

// Call it before using gRPC. It moves gRPC's and Protobuf's own lines from stderr to our debug
// level.
void PrepareGrpc();

}  // namespace firstfault
