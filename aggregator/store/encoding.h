#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message_lite.h>

#include <string>
#include <string_view>

#include "aggregator/sql/connection.h"

// How messages go into columns and come back.
namespace firstfault {

// Equal messages give equal bytes, which is how a replay is told from news.
inline Blob Encode(const google::protobuf::MessageLite& message) {
  Blob blob;
  blob.bytes.resize(message.ByteSizeLong());
  google::protobuf::io::ArrayOutputStream array(blob.bytes.data(),
                                                static_cast<int>(blob.bytes.size()));
  google::protobuf::io::CodedOutputStream coded(&array);
  coded.SetSerializationDeterministic(true);
  message.SerializeWithCachedSizes(&coded);
  coded.Trim();
  return blob;
}

// False for a damaged row, which readers skip and the next write replaces.
inline bool Decode(std::string_view bytes, google::protobuf::MessageLite& message) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace firstfault
