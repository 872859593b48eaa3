#pragma once

#include "bindings/call.h"
#include "kernels/activation.h"

namespace fastcls {

Activation parse_activation(const Check& check, std::string_view name, double a = 0, double b = 0);

}  // namespace fastcls
