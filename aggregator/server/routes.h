#pragma once

namespace firstfault {

class Committer;
class HttpServer;
class Metrics;
class Queries;

// Every HTTP route. The arguments must outlive the server.
void AddRoutes(HttpServer& server, Queries& queries, const Committer& committer,
               const Metrics& metrics);

}  // namespace firstfault
