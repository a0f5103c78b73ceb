#pragma once

#include <iosfwd>
#include <string>

namespace google::protobuf {
class Message;
}

namespace firstfault {

// Protobuf JSON with the field names of the .proto. Empty lists are printed; unset optional
// fields are not.
std::string ToJson(const google::protobuf::Message& message);

// The same, without holding it all.
void PrintJson(const google::protobuf::Message& message, std::ostream& out);

// The same on one line, with no newline.
std::string ToJsonLine(const google::protobuf::Message& message);

}  // namespace firstfault
