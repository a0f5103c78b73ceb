#pragma once

#include <google/protobuf/message.h>

#include "rules/secrets.h"

namespace firstfault {

// Masks the secrets in a message's texts and labels, at any depth, and returns whether it had any.
// Ids and paths stay as they are, since alerts and queries go by them, and so do raw bytes.
bool MaskTexts(const Secrets& secrets, google::protobuf::Message& message);

}  // namespace firstfault
