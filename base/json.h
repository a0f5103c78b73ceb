#pragma once

#include <string>

namespace google::protobuf {
class Message;
}

namespace firstfault {

// Protobuf JSON with the field names of the .proto. Empty lists are printed; unset optional
// fields are not. Bytes that are not UTF-8 become U+FFFD.
std::string ToJson(const google::protobuf::Message& message);

// The same on one line, with no newline.
std::string ToJsonLine(const google::protobuf::Message& message);

}  // namespace firstfault
