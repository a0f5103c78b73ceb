#pragma once

namespace firstfault {

class HttpServer;

// Serves the web page to anyone, since a link carries no token. Its files hold no data: that comes
// from the JSON API, under the API's rules.
void AddWebRoutes(HttpServer& server);

}  // namespace firstfault
