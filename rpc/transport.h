#pragma once

// What both ends of a connection must agree on.
namespace firstfault {

// After decompression.
inline constexpr int kMaxMessageBytes = 16 << 20;

// A peer that has been quiet this long is pinged, and dropped unless it answers in time. Agents'
// heartbeats come more often, so a healthy stream needs no pings.
inline constexpr int kKeepaliveMs = 15'000;
inline constexpr int kKeepaliveTimeoutMs = 15'000;

// gRPC and Protobuf write their own lines to stderr. This moves them to our debug level.
void CaptureGrpcLog();

}  // namespace firstfault
