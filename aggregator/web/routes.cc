#include "aggregator/web/routes.h"

#include "aggregator/server/http_server.h"
#include "aggregator/web/files.h"

namespace firstfault {
namespace {

// The page shows text from any user's logs. With Trusted Types, the browser refuses to parse a
// string as markup even if a script asks it to.
constexpr char kPolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

// static/main.js picks the view from the address.
constexpr const char* kViews[] = {"/", "/jobs", "/jobs/*", "/sites", "/hosts"};

std::string ContentType(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  // httplib would run Brotli over any text/ type, on every request.
  return "application/javascript; charset=utf-8";
}

HttpServer::Handler Serve(const WebFile& file) {
  return [&file](const HttpRequest&) {
    return HttpResponse{ContentType(file.name),
                        std::string(file.content),
                        {{"Content-Security-Policy", kPolicy},
                         {"Referrer-Policy", "no-referrer"},
                         {"Cache-Control", "no-cache"}}};
  };
}

}  // namespace

void AddWebRoutes(HttpServer& server) {
  for (const WebFile& file : WebFiles()) {
    if (file.name == "index.html") {
      for (const char* view : kViews) server.Route(view, Audience::kAnyone, Serve(file));
    } else {
      server.Route("/static/" + std::string(file.name), Audience::kAnyone, Serve(file));
    }
  }
}

}  // namespace firstfault
