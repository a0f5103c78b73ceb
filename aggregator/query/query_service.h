#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace firstfault {

class Access;
class Queries;

// query.proto's service. The arguments must outlive it.
std::unique_ptr<grpc::Service> MakeQueryService(Queries& queries, const Access& access);

}  // namespace firstfault
